"""A suite runs no write, touches no store, and no case affects another."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from pydantic import BaseModel

from tests.evals.support import call, case, played, problems
from toolrail import Caller, Context, DefinitionError, Engine, ToolError, run_code, run_plan, tool
from toolrail.evals import playing
from toolrail.policies import (
    Approval,
    Breaker,
    Budget,
    Cache,
    Check,
    Concurrency,
    Cost,
    Fallback,
    Once,
    RateLimit,
    Retry,
    Trigger,
    Undo,
)
from toolrail.routing import Routing


class Receipt(BaseModel):
    number: int


@pytest.fixture
def ran():
    return []


@pytest.fixture
def tools(ran):
    @tool(policies=[Undo(lambda args, value: ran.append("undo")), Check(), Concurrency(2)])
    async def book(what: str) -> Receipt:
        ran.append("book")
        return Receipt(number=7)

    @tool
    def undeclared() -> None:
        ran.append("undeclared")

    @tool(effect="write", run="temporal")
    def remote() -> None:
        ran.append("remote")

    @tool(effect="read", policies=[Trigger("undeclared")])
    async def look() -> str:
        return "seen"

    @tool(effect="read")
    async def broken() -> None:
        raise ToolError("No.")

    return [book, undeclared, remote, look, broken, run_plan]


BOOK = call("book", what="room")
STEPS = [
    {"id": "step_a", "tool": "book", "args": {"what": "room"}},
    {"id": "step_b", "tool": "broken", "args": {}},
]


@pytest.mark.parametrize(
    "results",
    [
        [],
        [{"tool": "book", "result": {"number": 1}}],
        [{"tool": "book", "result": {"number": 1}, "checked": False}],
        [call("book", what="other") | {"result": {"number": 1}}],
    ],
)
async def test_no_write_runs_however_it_is_reached(tools, ran, results):
    seen = []
    rounds = BOOK, call("undeclared"), call("remote"), call("look")
    rounds += (call("run_plan", steps=STEPS, atomic=True),)
    one = case(*rounds, results=results, expect={"answer": "Done."})
    await played(tools, one, scorers={"seen": lambda _, attempt: seen.extend(attempt.calls)})
    assert ran == []
    assert [made.tool for made in seen if made.result.ok] == [
        *("book", "undeclared", "remote", "look", "undeclared"),
        *("run_plan", "book", "undo:book"),
    ]


async def test_no_write_runs_from_code(tools, ran):
    pytest.importorskip("pydantic_monty")
    one = case(call("run_code", code="await book(what='room')"), expect={"calls": [BOOK]})
    assert (await problems([*tools, run_code], one), ran) == ([], [])


async def test_only_the_writes_that_are_named_run(tools, ran):
    expect = {"calls": [BOOK | {"result": {"number": 7}}, "undeclared"]}
    one = case(BOOK, call("undeclared"), results=[{"tool": "book", "error": "No."}], expect=expect)
    assert (await problems(tools, one, real=["book"]), ran) == ([], ["book"])
    with pytest.raises(DefinitionError, match="no tool 'bok'"):
        await problems(tools, one, real=["bok"])


async def test_a_recorded_result_must_pass_the_tools_checks(tools):
    recorded = {"tool": "book", "result": {"id": 1}}
    (found,) = await problems(tools, case(BOOK, results=[recorded]))
    assert found.startswith("book.result.number: expected success, got invalid_result")
    assert await problems(tools, case(BOOK, results=[recorded | {"checked": False}])) == []


async def test_recorded_results_take_turns_and_the_last_stays(tools):
    results = [{"tool": "broken", "result": n} for n in (1, 2)]
    expect = {"calls": [{"tool": "broken", "result": n} for n in (1, 2, 2)], "ordered": True}
    assert await problems(tools, case(*[call("broken")] * 3, results=results, expect=expect)) == []


async def test_the_engines_own_store_and_limits_are_left_alone(sqlite_url):
    @tool(policies=[Once("{order}"), Approval(), Cost(1), Budget(caller=1), RateLimit(1, per=999)])
    async def refund(order: str) -> str:
        return "paid"

    async with Engine([refund], sqlite_url) as engine:
        cases = [
            case(call("refund", order="A"), name=str(n), caller="u", approvals="approve")
            for n in range(3)
        ]
        assert not (await played(engine, *cases, repeat=2, real=["refund"])).failures
        engine.observer.flush()
        assert (engine.records.search(), await engine.approvals()) == ([], [])
        await engine.call("refund", {"order": "A"}, Caller("u"))
        await engine.approve((await engine.approvals())[0].id, by="test")
        assert (await engine.call("refund", {"order": "A"}, Caller("u"))).value == "paid"


async def test_once_and_budgets_hold_within_a_case():
    @tool(policies=[Once("{order}"), Cost(1), Budget(caller=2)])
    async def refund(order: str) -> None: ...

    a, b, c = (call("refund", order=order) for order in "ABC")
    expect = {"calls": [a, a | {"error": "duplicate"}, b, c | {"error": "over_budget"}]}
    assert not (await played([refund], case(a, a, b, c, expect=expect), repeat=2)).failures


async def test_no_case_is_answered_from_another():
    @tool(effect="read", policies=[Cache(999), Fallback(), Breaker(1), Retry(attempts=1)])
    async def stock() -> int:
        raise ConnectionError

    def gives(n):
        recorded = {"tool": "stock", "result": n}
        return case(call("stock"), name=str(n), results=[recorded], expect={"calls": [recorded]})

    down = case(call("stock"), expect={"calls": [{"tool": "stock", "error": "failed"}]})
    assert not (await played([stock], gives(1), down, gives(2), concurrency=1)).failures


async def test_reads_get_their_resources_and_deps():
    closed = []

    @asynccontextmanager
    async def pool():
        yield "pool"
        closed.append(True)

    @tool(effect="read")
    async def look(ctx: Context) -> list:
        return [ctx.resource("db"), ctx.deps, ctx.caller.id]

    expect = {"calls": [{"tool": "look", "result": ["pool", "deps", "u"]}]}
    engine, one = Engine([look], resources={"db": pool}), case(call("look"), expect=expect)
    assert (await problems(engine, one | {"caller": "u"}, deps="deps"), closed) == ([], [True])


async def test_cases_with_tools_of_their_own(monkeypatch):
    monkeypatch.setattr(playing, "ENGINES_KEPT", 1)

    async def slow() -> None:
        await asyncio.sleep(0)

    tools = [tool(slow, name=f"t{n}", effect="read") for n in range(9)]
    cases = [case(call(f"t{n}"), name=f"t{n}", tools=[f"t{n}"]) for n in range(9)]
    cases.append(case(call("t1"), name="hidden", tools=["t0"]))
    report = await played(tools, *cases, concurrency=3)
    assert list(report.failures) == ["hidden"]
    assert "unknown_tool" in report.failures["hidden"][0]


async def test_searching_for_a_tool_is_not_needless(tools):
    engine = Engine(tools, routing=Routing(above=2, most=1))
    one = case(call("find_tools", query="book"), BOOK, expect={"calls": [BOOK]})
    assert await problems(engine, one) == []
