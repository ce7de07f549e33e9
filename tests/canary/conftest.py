import pytest

from tests.canary.support import Shop
from toolrail.observe.canary import watch


@pytest.fixture
def shop(monkeypatch):
    monkeypatch.setattr(watch, "WAIT_SECONDS", 30)  # a loaded machine is no outage
    monkeypatch.setattr("toolrail.engine.pins.WAIT_SECONDS", 30)
    return Shop()
