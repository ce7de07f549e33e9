import asyncio

import pytest

from tests.agent.support import DIALECTS, check_history, shop, text_of
from tests.support import code
from toolrail.agent import Agent
from toolrail.testing import FakeClock, ScriptedModel, ScriptedTurn

PAY = ("refund", {"order_id": "A-1", "amount": 20})
RAMBLE = "And so on. " * 2000
each_dialect = pytest.mark.parametrize("dialect", DIALECTS)


class Stalling(ScriptedModel):
    """Its first responses fall silent just before their end."""

    stalls, hung_up = 1, 0

    async def stream(self, request):
        events = [event async for event in super().stream(request)]
        stalls = len(self.requests) <= self.stalls
        for event in events[:-1] if stalls else events:
            yield event
        try:
            if stalls:
                await asyncio.Future()
        finally:
            self.hung_up += stalls


@each_dialect
@pytest.mark.parametrize("first", ["Let me see", ScriptedTurn(PAY)])
async def test_a_response_that_never_ends_is_stopped_and_runs_no_write(dialect, first):
    clock, paid = FakeClock(), []
    model = Stalling(first, "Out of time.", dialect=dialect, fragment=8)
    result = await clock.run(Agent(shop(paid, clock=clock), model, max_seconds=100).run("Go."))
    assert (result.status, result.text, clock.elapsed) == ("max_seconds", "Out of time.", 125)
    assert (paid, model.hung_up) == ([], 1)
    assert {code(each) for each in result.results} <= {"skipped"}
    assert "100 seconds" in model.requests[-1].system
    assert "Let me see" not in text_of(model.requests[-1])
    check_history(result.messages, dialect)


@each_dialect
async def test_a_last_answer_that_never_ends_is_kept_as_far_as_it_came(dialect):
    clock, model = FakeClock(), Stalling("Well, well, well.", "It is A-1, I think.", fragment=8)
    model.stalls, model.dialect = 2, dialect
    result = await clock.run(Agent(shop([], clock=clock), model, max_seconds=4).run("Go."))
    assert (result.status, result.text[:9], clock.elapsed) == ("max_seconds", "It is A-1", 24)
    check_history(result.messages, dialect)


@each_dialect
async def test_a_model_that_rambles_is_stopped_by_the_limit_on_tokens(dialect):
    model = ScriptedModel(RAMBLE, RAMBLE, dialect=dialect, fragment=100)
    result = await Agent(shop([]), model, max_tokens=1000).run("Go.")
    assert (result.status, len(model.requests)) == ("max_tokens", 2)
    assert 6000 <= len(result.text) <= 6200
    check_history(result.messages, dialect)


async def test_an_answer_that_ends_soon_after_the_limit_stands():
    model = ScriptedModel(RAMBLE[:3000], fragment=100)
    result = await Agent(shop([]), model, max_tokens=10, max_seconds=3600).run("Go.")
    assert (result.status, result.text) == ("answered", RAMBLE[:3000])
