"""Policies in pairs, and beside the ledger."""

import asyncio
import json
import threading

import pytest

from tests.policies.observing import Gates, started
from tests.support import cancel, until
from toolrail import Caller, DefinitionError, Engine, Tool, ToolError, read_result, tool
from toolrail.core.callbacks import MAX_THREADS
from toolrail.policies import (
    Breaker,
    Cache,
    Check,
    Fallback,
    Invalidate,
    Reconcile,
    Repair,
    Resolve,
    Retry,
    Rule,
    Shape,
)
from toolrail.testing import FakeClock

ANN, BOB = Caller("ann"), Caller("bob")


def raising(error, *policies, effect="read"):
    async def rows():
        raise error

    return Tool(rows, effect=effect, policies=policies)


@tool(effect="read", policies=[Shape(hidden=["pin"])])
async def backup() -> list[dict]:
    return [{"id": n, "card": "secret", "pin": "secret"} for n in range(5000)]


@pytest.mark.parametrize(
    "policy", [Cache(60, shared=True), Fallback(lambda _: 0), Check(required=["id"])]
)
async def test_engine_wide_policies_pass_over_read_result(policy):
    engine = Engine([backup, read_result], policies=[policy, Retry(attempts=1)])
    handle = json.loads((await engine.call("backup", {}, ANN)).content)["handle"]
    request = {"handle": handle, "path": "[7].id"}
    assert (await engine.call("read_result", request, ANN)).value == {"result": 7}
    assert "unknown" in (await engine.call("read_result", request, BOB)).error.message


async def test_a_large_substitute_is_cut_once_and_hides_the_fields_of_both_tools():
    down = raising(ConnectionError(), Retry(attempts=1), Fallback(backup), Shape(hidden=["card"]))
    engine = Engine([down, backup, read_result])
    result = await engine.call("rows")
    content = json.loads(result.content)
    assert len(result.content) <= 16_000
    assert (content["degraded"], content["result"][0]) == (True, {"id": 0})
    assert "of 5000 items left out" in content["result"][-1]
    last = await engine.call("read_result", {"handle": content["handle"], "path": "[4999]"})
    assert last.value["result"] == {"id": 4999}


@pytest.mark.parametrize(
    "error",
    [
        ConnectionError(),
        ToolError("Busy", retryable=True),
        ToolError("Busy", retryable=True, retry_after=2),
    ],
)
async def test_a_refused_retry_tells_the_model_one_wait_the_longest(error):
    clock = FakeClock()
    engine = Engine(
        [raising(error, Breaker(failures=1, reset=30), Retry(delay=2, jitter=0))], clock=clock
    )
    result = await clock.run(engine.call("rows"))
    assert result.content.endswith(". Continue without it, or try again in 28 s.")
    assert (result.content.count("Continue"), result.error.retry_after) == (1, 28)


async def test_a_listed_retry_is_never_ignored():
    with pytest.raises(DefinitionError, match="could take effect twice"):
        Engine([raising(ConnectionError(), Retry(delay=1), effect="write")])
    clock = FakeClock()
    engine = Engine([raising(ConnectionError(), Retry(jitter=0), effect="pure")], clock=clock)
    await clock.run(engine.call("rows"))
    assert clock.sleeps == [0.1, 0.2]


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        (Check(), "took effect, so do not repeat it"),
        (Check(required=["id"]), "'id' is missing"),
        (Check(fill={"id": lambda _: 7}), 'from pay: id.","result":{"id":7}'),
    ],
)
async def test_the_late_result_of_a_write_is_checked(check, expected):
    gates, clock = Gates(), FakeClock()

    @tool(effect="write", timeout=1, policies=[check])
    async def pay() -> dict[str, int]:
        return await gates.enter()

    engine = Engine([pay], clock=clock)
    assert (await clock.run(engine.call("pay", key="k"))).error.code == "outcome_unknown"
    gates.runs[0].set_result({"id": None})
    await clock.advance()
    result = await engine.call("pay", key="k")
    assert result.replayed
    assert expected in result.content


async def test_a_write_whose_caller_leaves_during_its_check_is_still_recorded():
    gates, clock = Gates(), FakeClock()

    @tool(effect="write", policies=[Check(custom={"": lambda _: gates.enter()})])
    async def pay() -> str:
        return "paid"

    engine = Engine([pay], clock=clock)
    await cancel(await started(clock, engine.call("pay", key="k")))
    gates.runs[0].set_result(True)
    await clock.advance()
    result = await engine.call("pay", key="k")
    assert (result.value, result.replayed) == ("paid", True)


@pytest.mark.parametrize("by_operator", [False, True])
async def test_settling_an_unknown_write_invalidates(by_operator):
    paid = []

    @tool(effect="read", policies=[Cache(60)])
    async def count() -> int:
        return len(paid)

    policies = Invalidate("count"), Reconcile(lambda _: paid or None)
    engine = Engine([count, raising(ConnectionError(), *policies, effect="write")])
    await engine.call("rows")
    assert (await engine.call("count")).value == 0
    paid.append("late")
    if by_operator:
        [write] = await engine.ledger.unknown()
        await engine.ledger.settle(write.id, took_effect=True, by="ann")
    else:
        await engine.ledger.recover()
    assert (await engine.call("count")).value == 1


@pytest.mark.parametrize(
    ("policy", "arguments", "answer"),
    [
        (lambda f: Rule(f, "No."), {"city": "Oslo"}, True),
        (lambda f: Resolve({"city": f}), {"city": "Oslo"}, None),
        (Repair, '{"city" "Oslo" 1}', {"city": "Oslo"}),
        (Fallback, {"city": "down"}, 1),
        (lambda f: Check(fill={"degrees": f}), {"city": "Oslo"}, 1),
        (lambda f: Shape(summary=f), {"city": "Oslo"}, "Mild."),
    ],
)
async def test_a_sync_function_runs_off_the_loop_and_takes_no_fake_time(policy, arguments, answer):
    ran_on, clock = [], FakeClock()

    def function(_):
        ran_on.append(threading.current_thread())
        return answer

    @tool(effect="read", policies=[policy(function), Retry(attempts=1)])
    async def weather(city: str) -> dict:
        if city == "down":
            raise ConnectionError
        return {}

    assert (await clock.run(Engine([weather], clock=clock).call("weather", arguments))).ok
    assert ran_on != [] and threading.current_thread() not in ran_on
    assert clock.elapsed == 0


async def test_a_stuck_rule_denies_and_holds_a_bounded_number_of_threads():
    entered, release, clock = [], threading.Event(), FakeClock()

    def stuck(_):
        entered.append(1)
        return release.wait()

    engine = Engine([raising(ConnectionError(), Rule(stuck, "No.", timeout=1))], clock=clock)
    try:
        calls = await started(clock, asyncio.gather(*(engine.call("rows") for _ in range(100))))
        await until(lambda: len(entered) >= MAX_THREADS)
        await clock.advance(1)
        assert {result.error.code for result in await calls} == {"denied"}
        assert len(entered) == MAX_THREADS
    finally:
        release.set()
