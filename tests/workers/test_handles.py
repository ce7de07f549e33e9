"""A long call answers with a handle, which any engine on the same store can follow."""

import asyncio

import pytest

from tests.support import code, codes, said, until
from toolrail import Caller, Context, DefinitionError, Engine, check_job, run_plan, tool
from toolrail.core.errors import OperatorError
from toolrail.policies import Handle, Shape

ANN = Caller("ann")


class Slow:
    def __init__(self, effect):
        self.runs, self.go, self.ended = 0, asyncio.Event(), asyncio.Event()
        policies = [Handle(after=0.01), Shape(hidden=["token"])]

        @tool(effect=effect, run="temporal", timeout=100, policies=policies)
        async def render(ctx: Context) -> dict:
            self.runs += 1
            ctx.progress("frames", 3, 10)
            try:
                await self.go.wait()
            finally:
                self.ended.set()
            return {"url": "film.mp4", "token": "hunter2"}

        self.tools = [render, check_job]

    async def begin(self, engine):
        handle = (await engine.call("render", caller=ANN)).error.reference
        await until(lambda: self.runs)
        return handle


def check(engine, handle, caller=ANN, **options):
    return engine.call("check_job", {"handle": handle, "wait": 60} | options, caller)


@pytest.mark.parametrize("effect", ["read", "write"])
@pytest.mark.parametrize("place", ["worker", "local", "local with no store"])
async def test_a_handle_leads_to_progress_and_then_to_the_result(crew, effect, place):
    slow = Slow(effect)
    if place == "worker":
        engine, other = await crew.both(*slow.tools), crew.engine(*slow.tools)
    else:
        store = crew.store if place == "local" else None
        engine = other = crew.engine(*slow.tools, temporal="local", store=store)
    handle = await slow.begin(engine)
    running = await check(other, handle, wait=0)
    async with asyncio.timeout(30):  # with a hidden field, its text stays out of Temporal
        while place == "worker" and "(3 of 10)" not in running.content:
            running = await check(other, handle, wait=0.1)
    assert (code(running), running.error.reference) == ("timeout", handle)
    assert "unknown or has expired" in (await check(other, handle, Caller("bob"))).content
    assert await other.ledger.unknown() == []
    slow.go.set()
    for _ in range(2):
        done = await check(other, handle)
        assert (done.value["token"], done.content) == ("hunter2", '{"url":"film.mp4"}')
    assert slow.runs == 1


@pytest.mark.parametrize("effect", ["read", "write"])
async def test_the_work_outlives_the_engine_that_began_it(crew, effect):
    slow = Slow(effect)
    first = await crew.both(*slow.tools)
    handle = await slow.begin(first)
    await first.aclose()
    second = crew.engine(*slow.tools)
    assert code(await check(second, handle, wait=0)) == "timeout"
    slow.go.set()
    assert ((await check(second, handle)).content, slow.runs) == ('{"url":"film.mp4"}', 1)


async def test_a_reply_that_nobody_has_collected_cannot_be_settled_as_no_effect(crew):
    slow = Slow("write")
    first = await crew.both(*slow.tools)
    await slow.begin(first)
    await first.aclose()
    slow.go.set()
    ledger = crew.engine(*slow.tools).ledger
    while not (listed := await ledger.unknown()):
        await asyncio.sleep(0)
    with pytest.raises(OperatorError):
        await ledger.settle(listed[0].id, took_effect=False, by="ann")
    await ledger.recover()
    assert (await ledger.unknown(), slow.runs) == ([], 1)


@pytest.mark.parametrize("first_is_gone", [False, True])
async def test_a_read_can_be_cancelled_from_any_engine(crew, first_is_gone):
    slow = Slow("read")
    first = await crew.both(*slow.tools)
    handle = await slow.begin(first)
    if first_is_gone:
        await first.aclose()
    assert code(await check(crew.engine(*slow.tools), handle, cancel=True)) == "cancelled"
    await until(slow.ended.is_set)


async def test_a_write_with_a_handle_holds_later_writes_and_repeats_until_it_is_seen(crew):
    slow, mailed = Slow("write"), []
    mail = tool(lambda: mailed.append(1), name="mail", effect="write")
    session = (await crew.both(*slow.tools, mail)).session("chat", ANN)
    turn = await session.respond(said(("render", {}), ("mail", {})))
    assert codes(turn) == ["outcome_unknown", "skipped"]
    poll = {"handle": turn.results[0].error.reference, "wait": 60}
    assert codes(await session.respond(said(("check_job", poll | {"cancel": True})))) == ["denied"]
    slow.go.set()
    turn = await session.respond(said(("check_job", poll), ("mail", {})))
    assert (codes(turn), slow.runs, mailed) == (["ok", "ok"], 1, [1])
    await session.respond(said(("render", {})))
    await until(lambda: slow.runs == 2)


async def test_a_plan_waits_for_the_real_result(crew):
    slow = Slow("read")
    engine = await crew.both(*slow.tools, run_plan)
    plan = {"steps": [{"id": "step_film", "tool": "render", "args": {}}]}
    planning = asyncio.create_task(engine.call("run_plan", plan))
    await until(lambda: slow.runs)
    assert not (await asyncio.wait([planning], timeout=0.05))[0]
    slow.go.set()
    assert (await planning).value["step_film"]["value"] == {"url": "film.mp4"}


def test_a_handle_needs_check_job_and_time_to_be_given_in():
    with pytest.raises(DefinitionError, match=r"List toolrail\.check_job"):
        Engine([tool(lambda: 1, name="one", policies=[Handle(1)])])
    with pytest.raises(DefinitionError, match="longer timeout"):
        Engine([tool(lambda: 1, name="one", timeout=5, policies=[Handle(5)]), check_job])
