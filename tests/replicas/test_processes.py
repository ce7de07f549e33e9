"""Replicas that are processes: forked, racing, and killed."""

import asyncio
import sys

import pytest

from tests.replicas.service import Service
from tests.store.backends import output, process
from toolrail.policies import Cache, Concurrency

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and SIGKILL")


def test_four_processes_act_as_one(redis_url):
    script = """
        from benchmarks.replicas import EXPECTED, race
        import warnings

        warnings.simplefilter("ignore", DeprecationWarning)  # of forking with threads
        found = race(url)
        assert found["narrow"].pop("most_at_once") <= EXPECTED["narrow"].pop("most_at_once")
        assert found == EXPECTED, found
    """
    with process(redis_url, script) as child:
        output(child)


async def test_a_slot_and_a_cache_lock_last_while_their_replica_does(replica, redis_url):
    script = """
        from tests.replicas.service import Service
        from toolrail import Engine
        from toolrail.policies import Cache, Concurrency
        from toolrail.store.redis import link, server

        server.LEASE_SECONDS, link.RENEW_SECONDS = 1.5, 0.05

        async def main():
            service = Service(Cache(600), Concurrency(1))
            held = await service.begun(Engine([service.tool], redis=url).call("service"))
            print("running", flush=True)
            await held

        asyncio.run(main())
    """
    service = Service(Cache(600), Concurrency(1))
    engine = replica(service.tool)
    with process(redis_url, script) as child:
        assert child.stdout.readline() == "running\n"
        waiting = asyncio.gather(engine.call("service"), engine.call("service", {"n": 1}))
        await asyncio.wait([waiting], timeout=2)  # longer than a lease, on the server's clock
        assert service.runs == 0
    assert [result.ok for result in await waiting] == [True, True]
