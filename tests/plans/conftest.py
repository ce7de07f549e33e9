import pytest

from tests.plans.shop import Shop


@pytest.fixture
def shop():
    return Shop()
