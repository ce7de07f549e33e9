import pytest

from tests.redis_server import RedisServer, why_unavailable
from toolrail import Engine


@pytest.fixture(scope="session")
def redis_server():
    if reason := why_unavailable():
        pytest.skip(reason)
    with RedisServer() as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    redis_server.start()  # an earlier test may have left it stopped
    return redis_server.fresh_url()


@pytest.fixture
async def replica(redis_url):
    """Makes an engine that shares one Redis with the test's others."""
    made = []

    def make(*tools, policies=(), url=redis_url, **options):
        made.append(Engine(tools, None, url, policies, **options))
        return made[-1]

    yield make
    for engine in made:
        await engine.aclose()
