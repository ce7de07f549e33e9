import pytest

from tests.gateway.support import Shop, serving
from toolrail import Engine


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
async def client(shop, sqlite_url):
    async with serving(Engine(shop.tools(), sqlite_url)) as client:
        yield client
        shop.open.set()
