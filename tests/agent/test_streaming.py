import asyncio
import copy
from contextlib import aclosing
from itertools import groupby

import pytest

from tests.agent.support import DIALECTS, shop
from toolrail import Engine, Limits, tool
from toolrail.agent import Agent, ArgumentsDelta, ReasoningDelta, RunResult, TextDelta
from toolrail.engine.approvals import ApprovalRequest
from toolrail.events import Done, Running
from toolrail.models import ModelError
from toolrail.testing import ScriptedModel, ScriptedTurn

SHOWN = ReasoningDelta | TextDelta | ArgumentsDelta | Running | Done | ApprovalRequest | RunResult
PAY = ("refund", {"order_id": "A-100000001", "amount": 50})


def joined(events, kind):
    return "".join(event.text for event in events if type(event) is kind)


@pytest.mark.parametrize("fragment", [None, 3])
@pytest.mark.parametrize("dialect", DIALECTS)
async def test_a_stream_tells_everything_in_order(dialect, fragment):
    turns = ScriptedTurn(PAY, reasoning="It is due.", text="Paying."), "Paid."
    agent = Agent(shop([]), ScriptedModel(*turns, dialect=dialect, fragment=fragment))
    events = [event async for event in agent.stream("Refund it.") if isinstance(event, SHOWN)]
    kinds = [kind for kind, _ in groupby(map(type, events))]
    assert kinds == [ReasoningDelta, TextDelta, ArgumentsDelta, Running, Done, TextDelta, RunResult]
    assert joined(events, ReasoningDelta).strip() == "It is due."
    assert "".join(joined(events, TextDelta).split()) == "Paying.Paid."
    last = [event for event in events if isinstance(event, ArgumentsDelta)][-1]
    assert (last.call_id, last.name, last.arguments) == (events[-1].results[0].call_id, *PAY)


@pytest.mark.parametrize("dialect", ["openai-chat", "openai-responses", "anthropic"])
async def test_a_session_reports_arguments_as_they_grow(dialect):
    seen = []

    def on_delta(delta):
        seen.append((delta.name, copy.deepcopy(delta.arguments)))

    events = ScriptedTurn(("get_order", {"order_id": "B"}), PAY).events(dialect, fragment=1)
    await shop([]).session().respond(events, on_delta=on_delta)
    assert ("get_order", {"order_id": "B"}) in seen
    assert ("refund", {"order_id": "A-10"}) in seen
    assert {arguments.get("amount") for _, arguments in seen} == {None, 50}


async def test_a_broken_display_does_not_cost_the_turn(caplog):
    events = ScriptedTurn(PAY).events()
    assert (await shop([]).session().respond(events, on_delta=lambda _: 1 / 0)).results[0].ok
    assert caplog.text.count("on_delta raised") == 1


async def test_a_slow_reader_loses_no_text():
    class AtOnce(ScriptedModel):
        def stream(self, request):
            return ScriptedTurn(text="word " * 3000).events(fragment=1)

    events = [event async for event in Agent(shop([]), AtOnce()).stream("Talk.")]
    assert joined(events, TextDelta) == events[-1].text == "word " * 3000


async def test_an_approval_is_an_event_and_the_stream_can_be_resumed():
    engine = shop([])
    agent = Agent(
        engine, ScriptedModel(ScriptedTurn(("refund", PAY[1] | {"amount": 500})), "Paid.")
    )
    *_, request, paused = [event async for event in agent.stream("Refund it.", "s")]
    assert paused.pending == [request]
    await engine.approve(request.id, by="ann")
    assert joined([event async for event in agent.stream(None, "s")], TextDelta) == "Paid."


async def test_a_failure_is_raised_to_the_reader():
    agent = Agent(shop([]), ScriptedModel(ModelError("auth", "No key.")))
    with pytest.raises(ModelError, match="No key"):
        _ = [event async for event in agent.stream("Hi")]


async def test_closing_the_stream_cancels_the_run():
    stopped = asyncio.Event()

    @tool(effect="read")
    async def wait() -> None:
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    engine = Engine([wait])
    async with aclosing(
        Agent(engine, ScriptedModel(ScriptedTurn(("wait", {})))).stream("Go.")
    ) as run:
        async for event in run:
            if isinstance(event, Running):
                break
    await asyncio.wait_for(stopped.wait(), 30)
    assert not engine._runtime.events.subscriptions


async def test_calls_past_a_turns_limit_are_not_followed():
    heard, session = [], shop([], limits=Limits(turn_calls=2)).session()
    turn = ScriptedTurn(*[("get_order", {"order_id": "A"}, f"c{n}") for n in range(5)])
    await session.respond(turn.stream(), on_delta=heard.append)
    assert {delta.call_id for delta in heard} == {"c0", "c1"}
