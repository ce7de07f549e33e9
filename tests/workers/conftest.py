import asyncio
import shutil

import pytest

from tests import postgres, redis_server
from tests.temporal_server import TemporalServer, why_unavailable
from toolrail import Engine
from toolrail.runners.temporal.address import address_of


def need(why_not):
    if why_not:
        pytest.skip(why_not)


@pytest.fixture
def all_servers():
    """For a test that starts its own."""
    need(why_unavailable() or postgres.why_unavailable() or redis_server.why_unavailable())


@pytest.fixture
def compose():
    need(not shutil.which("docker-compose") and "no docker-compose is on PATH")
    return "docker-compose"


@pytest.fixture(scope="session")
def temporal_server():
    need(why_unavailable())
    with TemporalServer() as server:
        yield server


@pytest.fixture
def temporal_url(temporal_server):
    temporal_server.start()  # an earlier test may have left it stopped
    return temporal_server.fresh_url()


class Crew:
    """Engines and workers on one queue and one store, all in this process."""

    def __init__(self, temporal, store):
        self.temporal, self.store = temporal, store
        self._engines, self._workers = [], []

    def engine(self, *tools, **options):
        options = {"store": self.store, "temporal": self.temporal, "record": False} | options
        self._engines.append(Engine(tools, **options))
        return self._engines[-1]

    async def worker(self, *tools, queues=(), needs_claims=False, **options):
        from toolrail.runners.temporal.link import connect
        from toolrail.runners.temporal.worker import Workshop

        host = self.engine(*tools, **options)._runtime
        address = address_of(host)
        self.client = await connect(address)
        for worker in Workshop(host, address, queues, needs_claims).workers(self.client, 16, 0):
            self._workers.append((worker, asyncio.create_task(worker.run())))

    async def both(self, *tools, **options):
        await self.worker(*tools, **options)
        return self.engine(*tools, **options)

    async def close(self):
        for worker, running in self._workers:
            await worker.shutdown()
            await running
        for engine in self._engines:
            await engine.aclose()


@pytest.fixture
async def crew(temporal_url, sqlite_url):
    made = Crew(temporal_url, sqlite_url)
    yield made
    await made.close()
