import warnings
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest

from benchmarks.gauntlet import drivers  # which turns the frameworks' telemetry off
from toolrail import Engine, tool
from toolrail.policies import Approval, RateLimit, Undo
from toolrail.testing import LoopbackProvider


@pytest.fixture(autouse=True)
def _llama_index_inspects_its_agents():
    """It reads every attribute of an agent, pydantic's deprecated ones included."""
    warnings.filterwarnings("ignore", category=DeprecationWarning, module="inspect")


@pytest.fixture
def provider():
    with LoopbackProvider() as provider:
        yield provider


@pytest.fixture
async def shop():
    """An engine, and what its tools have done."""
    done = []

    def undo(arguments, value):
        done.append("undone")

    @tool(effect="read")
    async def look(order: str = "A1"):
        """Look an order up."""
        done.append("looked")
        return {"order": order}

    @tool(effect="write", policies=[Undo(undo)])
    async def pay(amount: int = 1):
        """Pay."""
        done.append(f"paid {amount}")
        return amount

    @tool(scopes="refunds", policies=[Approval(), RateLimit(2, per=3600), Undo(undo)])
    async def refund(amount: int):
        """Pay back."""
        done.append(f"refunded {amount}")
        return amount

    async with Engine([look, pay, refund]) as engine:
        yield SimpleNamespace(engine=engine, done=done)


@pytest.fixture(params=drivers.FRAMEWORKS)
def framework(request):
    return request.param


@pytest.fixture
async def start(framework, provider, shop):
    """Makes the gauntlet's application for the framework, on the shop's engine."""
    async with AsyncExitStack() as stack:

        def start(*replies, engine=shop.engine, **options):
            provider.script(*replies)
            app = drivers.load(framework)(provider.base_url(), engine, **options)
            stack.push_async_callback(app.aclose)
            return app

        yield start
