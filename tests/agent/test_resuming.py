import asyncio
import signal
import subprocess
import sys
import textwrap

import pytest

from tests.agent.support import DIALECTS, check_history, shop, text_of
from tests.support import cancel, code, until
from toolrail import Engine, Limits, StoreError, run_plan, tool
from toolrail.agent import Agent, Superseded
from toolrail.models import ModelError, Usage
from toolrail.store import chats
from toolrail.testing import FakeClock, ScriptedModel, ScriptedTurn

LOOK = ("get_order", {"order_id": "A-1"})
SMALL = ("refund", {"order_id": "A-1", "amount": 20})
LARGE = ("refund", {"order_id": "A-2", "amount": 500})

KILLED = """
import os, signal, sys
from toolrail import Engine, tool
from toolrail.agent import Agent
from toolrail.testing import ScriptedModel, ScriptedTurn

store, dialect, moment, log = sys.argv[1:]

def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)

@tool(effect="read")
async def get_order(order_id: str) -> dict:
    return die() if (order_id, moment) == ("A-2", "between") else {"status": "lost at sea"}

@tool(effect="write")
async def refund(order_id: str, amount: int) -> dict:
    with open(log, "a") as file:
        print(order_id, file=file)
    return die() if moment == "inside" else {"receipt": "first process"}

model = ScriptedModel(
    ScriptedTurn(("get_order", {"order_id": "A-1"})),
    ScriptedTurn(
        ("refund", {"order_id": "A-1", "amount": 20}),
        ("get_order", {"order_id": "A-2"}),
        ("refund", {"order_id": "A-2", "amount": 30}),
    ),
    die,
    dialect=dialect,
)
Agent(Engine([get_order, refund], store=store), model).run_sync("Refund both.", "s")
"""


def killed(store, dialect, moment, tmp_path):
    """The orders that were refunded before the kill."""
    log = tmp_path / "paid"
    command = [sys.executable, "-c", textwrap.dedent(KILLED), store, dialect, moment, str(log)]
    assert subprocess.run(command, check=False, timeout=120).returncode == -signal.SIGKILL
    return log.read_text().split()


async def test_a_run_killed_between_two_writes_makes_only_the_second(durable_url, tmp_path):
    assert killed(durable_url, "anthropic", "between", tmp_path) == ["A-1"]
    paid, model = [], ScriptedModel("Both refunded.", dialect="anthropic")
    async with shop(paid, durable_url) as engine:
        result = await Agent(engine, model).resume("s")
    assert (result.text, result.rounds, paid) == ("Both refunded.", 2, [("A-2", 30)])
    (request,) = model.requests
    check_history(request.messages, "anthropic")
    for words in ("Refund both.", "lost at sea", "first process", "R-1"):
        assert text_of(request).count(words) == 1


async def test_a_run_killed_inside_a_write_never_makes_it_again(sqlite_url, tmp_path):
    assert killed(sqlite_url, "gemini", "inside", tmp_path) == ["A-1"]
    paid, model = [], ScriptedModel(ScriptedTurn(SMALL), "Unsure.", dialect="gemini")
    async with shop(paid, sqlite_url) as engine:
        result = await Agent(engine, model).run("Refund both.", "s")
    assert list(map(code, result.results)) == [
        "outcome_unknown",
        "ok",
        "skipped",
        "outcome_unknown",
    ]
    assert paid == []
    assert text_of(model.requests[-1]).count("Refund both.") == 1


async def test_a_run_killed_while_the_model_writes_asks_it_again(sqlite_url, tmp_path):
    assert killed(sqlite_url, "openai-responses", "asking", tmp_path) == ["A-1", "A-2"]
    paid, model = [], ScriptedModel("Both refunded.", dialect="openai-responses")
    async with shop(paid, sqlite_url) as engine:
        assert (await Agent(engine, model).resume("s")).text == "Both refunded."
    assert text_of(model.requests[0]).count("first process") == 2
    assert paid == []


async def test_a_new_prompt_after_a_kill_runs_no_more_of_the_old_turn(sqlite_url, tmp_path):
    killed(sqlite_url, "openai-chat", "between", tmp_path)
    paid, model = [], ScriptedModel(ScriptedTurn(SMALL), "Only A-1.")
    async with shop(paid, sqlite_url) as engine:
        result = await Agent(engine, model).run("Stop. What happened?", "s")
    check_history(model.requests[0].messages, "openai-chat")
    assert text_of(model.requests[0]).count("outcome_unknown") == 3
    assert "first process" in result.results[0].content
    assert paid == []


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_an_approval_pauses_a_run_that_another_engine_resumes(dialect, sqlite_url):
    paid = []
    first = ScriptedModel(ScriptedTurn(SMALL, LARGE, LOOK, usage=Usage(5, 1)), dialect=dialect)
    async with shop(paid, sqlite_url) as engine:
        paused = await Agent(engine, first).run("Refund both.", "s")
        assert (await Agent(engine, first).resume("s")).pending == paused.pending
    assert (paused.status, paused.pending[0].arguments, len(paid)) == ("paused", LARGE[1], 1)

    second = ScriptedModel(ScriptedTurn(text="Done.", usage=Usage(9, 1)), dialect=dialect)
    async with shop(paid, sqlite_url) as engine:
        await engine.approve(paused.pending[0].id, by="ann")
        result = await Agent(engine, second).resume("s")
        assert (await Agent(engine, second).resume("s")).text == "Done."
    assert paid == [("A-1", 20), ("A-2", 500)]
    assert (result.rounds, result.usage, result.trace_id) == (1, Usage(14, 2), paused.trace_id)
    check_history(second.requests[0].messages, dialect)
    assert "pending_approval" not in text_of(second.requests[0])


async def test_the_limit_on_calls_holds_across_a_pause():
    paid = []
    engine = shop(paid)
    agent = Agent(engine, ScriptedModel(ScriptedTurn(LARGE, SMALL), "Half done."), max_calls=1)
    paused = await agent.run("Refund both.")
    await engine.approve(paused.pending[0].id, by="ann")
    assert (await agent.resume(paused.session)).status == "max_calls"
    assert paid == [("A-2", 500)]


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_the_user_may_talk_past_an_approval_and_the_model_hears_the_decision(dialect):
    paid = []
    engine = shop(paid)
    replies = ScriptedTurn(LARGE), "It waits.", "It waits.", ScriptedTurn(LARGE), "Refunded."
    model = ScriptedModel(*replies, dialect=dialect)
    agent = Agent(engine, model)
    paused = await agent.run("Refund A-2.", "s")
    await agent.run("How long?", "s")
    assert "pending_approval" in text_of(model.requests[-1])
    await engine.approve(paused.pending[0].id, by="ann")
    assert (await agent.run("And now?", "s")).text == "Refunded."
    assert paid == [("A-2", 500)]
    for request in model.requests:
        check_history(request.messages, dialect)


async def test_after_a_failed_request_the_same_prompt_goes_on(store_url):
    paid = []
    model = ScriptedModel(ScriptedTurn(SMALL), ModelError("unavailable", "Down."), "Refunded.")
    async with shop(paid, store_url) as engine:
        with pytest.raises(ModelError):
            await Agent(engine, model).run("Refund A-1.", "s")
        assert (await Agent(engine, model).run("Refund A-1.", "s")).text == "Refunded."
    assert model.requests[1] == model.requests[2]
    assert len(paid) == 1


async def test_a_write_whose_result_the_model_has_seen_may_be_made_again(store_url):
    paid = []
    model = ScriptedModel(ScriptedTurn(SMALL), ScriptedTurn(SMALL), "Twice.", repeat=True)
    async with shop(paid, store_url) as engine:
        for _ in range(2):
            await Agent(engine, model).run("Refund A-1 twice.", "s")
    assert len(paid) == 4


async def test_a_cancelled_runs_write_is_not_made_again():
    paid, gate = [], asyncio.Event()

    @tool(effect="write")
    async def pay() -> str:
        paid.append(1)
        await gate.wait()
        return "paid"

    model = ScriptedModel(ScriptedTurn(("pay", {})), ScriptedTurn(("pay", {})), "It was paid.")
    async with Engine([pay]) as engine:
        running = asyncio.ensure_future(Agent(engine, model).run("Pay.", "s"))
        await until(lambda: paid)
        await cancel(running)
        gate.set()
        result = await Agent(engine, model).run("Did it work?", "s")
    assert (paid, result.results[0].value) == ([1], "paid")


async def test_of_two_runs_at_once_in_a_session_one_stops_and_the_write_is_made_once(store_url):
    paid = []

    @tool(effect="write")
    async def pay() -> str:
        paid.append(1)
        await until(lambda: len(model.requests) > 1)
        return "Paid."

    def reply(request):
        return "Done." if request.messages[-1]["role"] == "tool" else ScriptedTurn(("pay", {}))

    model = ScriptedModel(reply)
    async with Engine([pay], store=store_url) as engine:
        agent = Agent(engine, model)
        first = asyncio.ensure_future(agent.run("Pay.", "s"))
        await until(lambda: paid)
        assert (await agent.run("Pay!", "s")).text == "Done."
        with pytest.raises(Superseded):
            await first
    assert len(paid) == 1


async def test_a_run_that_was_overtaken_while_its_model_wrote_makes_no_write(store_url):
    paid, asked, is_late = [], asyncio.Event(), asyncio.Event()

    class Late(ScriptedModel):
        async def stream(self, request):
            asked.set()
            await is_late.wait()
            for event in ScriptedTurn(SMALL).events():
                yield event

    async with shop(paid, store_url) as engine:
        first = asyncio.ensure_future(Agent(engine, Late("")).run("Refund A-1.", "s"))
        await asked.wait()
        await Agent(engine, ScriptedModel(ScriptedTurn(SMALL), "Done.")).run("Refund A-1.", "s")
        is_late.set()
        with pytest.raises(Superseded):
            await first
    assert len(paid) == 1


@pytest.mark.parametrize("stop", [ModelError("auth", "Refused."), asyncio.CancelledError()])
async def test_rounds_of_reads_outlast_a_failure_or_a_cancellation(store_url, stop):
    def fail(_):
        raise stop

    model = ScriptedModel(ScriptedTurn(LOOK), ScriptedTurn(LOOK), fail, "Done.")
    async with shop([], store_url) as engine:
        agent = Agent(engine, model)
        with pytest.raises(type(stop)):
            await agent.run("Look twice.", "s")
        assert (await agent.resume("s")).rounds == 2
    assert model.requests[-1].messages == model.requests[-2].messages


async def test_a_run_that_takes_over_sees_the_writes_so_far(store_url):
    paid, is_asked = [], asyncio.Event()

    class Stuck(ScriptedModel):
        async def stream(self, request):
            if len(self.requests) == 3:
                is_asked.set()
                await asyncio.Future()
            async for event in super().stream(request):
                yield event

    stuck = Stuck(*map(ScriptedTurn, (LOOK, SMALL, LOOK)), fragment=50)
    model = ScriptedModel("It is paid.")
    async with shop(paid, store_url) as engine:
        first = asyncio.ensure_future(Agent(engine, stuck).run("Refund A-1.", "s"))
        await is_asked.wait()
        await Agent(engine, model).run("Refund A-1.", "s")
        await cancel(first)
    check_history(model.requests[0].messages, "openai-chat")
    assert (text_of(model.requests[0]).count("R-1"), len(paid)) == (1, 1)


async def test_no_write_runs_unless_the_conversation_is_saved(monkeypatch):
    def refuse(*_):
        raise StoreError("The disk is full.")

    paid = []
    monkeypatch.setattr(chats, "save", refuse)
    with pytest.raises(StoreError):
        await Agent(shop(paid), ScriptedModel(ScriptedTurn(SMALL))).run("Refund A-1.")
    assert paid == []


async def test_there_must_be_a_run_to_resume():
    with pytest.raises(LookupError, match="no run"):
        await Agent(shop([]), ScriptedModel()).resume("s")


@pytest.mark.parametrize(
    ("before", "after"), list(zip(DIALECTS, DIALECTS[1:] + DIALECTS[:1], strict=True))
)
async def test_another_providers_model_gets_the_words_and_hears_of_the_writes(before, after):
    engine = shop([])
    await Agent(engine, ScriptedModel(ScriptedTurn(SMALL), "Paid back.", dialect=before)).run(
        "Refund A-1.", "s"
    )
    model = ScriptedModel(ScriptedTurn(LOOK), "Yes.", "Yes.", dialect=after)
    for _ in range(2):
        await Agent(engine, model).run("Sure?", "s")
    for request in model.requests:
        check_history(request.messages, after)
        assert [text_of(request).count(w) for w in ("Refund A-1.", "Paid back.", "R-1")] == [1] * 3


async def test_what_has_expired_goes_and_leaves_a_valid_history(store_url):
    clock, model = FakeClock(), ScriptedModel(ScriptedTurn(LOOK), "Shipped.", repeat=True)
    async with shop([], store_url, clock=clock, limits=Limits(retention=100)) as engine:
        for n in range(3):
            await Agent(engine, model).run(f"Question {n}.", "s")
            await clock.advance(60)
    request = model.requests[-1]
    check_history(request.messages, "openai-chat")
    assert [f"Question {n}." in text_of(request) for n in range(3)] == [False, True, True]


async def test_a_turn_that_the_session_was_taken_past_is_told_and_not_run():
    paid = []
    engine, model = shop(paid), ScriptedModel(ScriptedTurn(SMALL, LARGE), "One waits.")
    paused = await Agent(engine, model).run("Refund both.")
    await paused.session.respond(ScriptedTurn(LOOK).body())
    assert (await Agent(engine, model).resume(paused.session)).text == "One waits."
    assert "R-1" in text_of(model.requests[-1])
    assert len(paid) == 1


async def test_an_approval_inside_a_plan_pauses_the_run(sqlite_url):
    paid = []
    steps = [{"id": f"step_{n}", "tool": t, "args": a} for n, (t, a) in enumerate([SMALL, LARGE])]
    model = ScriptedModel(ScriptedTurn(("run_plan", {"steps": steps})), "Both refunded.")
    async with shop(paid, sqlite_url, [run_plan]) as engine:
        paused = await Agent(engine, model).run("Refund both.", "s")
    async with shop(paid, sqlite_url, [run_plan]) as engine:
        await engine.approve(paused.pending[0].id, by="ann")
        assert (await Agent(engine, model).resume("s")).text == "Both refunded."
    assert paid == [("A-1", 20), ("A-2", 500)]
