import sqlite3
from contextlib import closing
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field

from tests.support import codes, said
from toolrail import Caller, Engine, tool
from toolrail.policies import (
    Approval,
    Budget,
    Cache,
    Check,
    Cost,
    DryRun,
    Invalidate,
    Once,
    RateLimit,
    Resolve,
    Rule,
    Shape,
    Undo,
)


class Receipt(BaseModel):
    number: int = Field(ge=1000)
    paid: Decimal
    day: date


def refund_tool(ran, *policies, **options):
    @tool(effect="write", policies=policies, **options)
    async def refund(order: str, amount: int = 1) -> Receipt:
        ran.append(order)
        return Receipt(number=1234, paid=amount, day=date(2026, 1, 1))

    return refund


def stored(url):
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database:
        return [line for line in database.iterdump() if line.startswith("INSERT")]


async def test_the_answer_is_a_marked_example_of_the_return_type():
    ran = []
    result = await Engine([refund_tool(ran, DryRun())]).call("refund", {"order": "A"})
    assert result.value == Receipt(number=1000, paid=1, day=date(2000, 1, 1))
    assert (result.degraded, result.arguments, ran) == (True, {"order": "A"}, [])
    assert "dry run: refund did not run" in result.content
    assert "approval" not in result.content


async def test_the_schema_of_a_check_comes_before_the_return_type():
    @tool(effect="read", policies=[Check(schema={"type": "array", "items": {"const": 3}})])
    def listed() -> list: ...

    @tool
    def bare(): ...

    engine = Engine([listed, bare], policies=[DryRun()])
    (await engine.call("listed")).value.append("changed")
    assert [(await engine.call(name)).value for name in ("listed", "bare")] == [[3], None]


async def test_every_check_is_made():
    async def closed(call, proceed):
        if call.dry_run and call.arguments["order"] == "closed":
            return call.refuse("skipped", "it is closed.")
        return await proceed(call)

    policies = Resolve({"order": {"last": "Z"}}), Rule(lambda a: a["amount"] < 9, "No."), closed
    engine = Engine([refund_tool([], *policies, scopes={"pay"})], policies=[DryRun()])
    turn = await engine.session(caller=Caller("u", {"pay"})).respond(
        said(
            ("refund", "{'order': 'last',}"),
            ("refund", {}),
            ("refund", {"order": "A", "amount": 9}),
            ("refund", {"order": "closed"}),
            ("other", {}),
        )
    )
    assert codes(turn) == ["ok", "invalid_arguments", "rejected", "skipped", "unknown_tool"]
    assert turn.results[0].arguments == {"order": "Z"}
    assert (await engine.call("refund", {"order": "A"})).error.code == "denied"


async def test_it_says_whether_approval_would_be_needed():
    approval = Approval(when=lambda args, ctx: ctx.total("amount") + args["amount"] > 10)
    engine = Engine([refund_tool([], approval)])
    await engine.session("s").respond(said(("refund", {"order": "A", "amount": 6})))
    calls = (("refund", {"order": "B", "amount": amount}) for amount in (4, 5))
    turn = await engine.session("s", dry_run=True).respond(said(*calls))
    assert ["needed approval" in result.content for result in turn.results] == [False, True]
    assert (turn.pending, await engine.approvals()) == ([], [])


async def test_nothing_is_stored_and_the_same_turn_and_key_run_afterwards(sqlite_url):
    @tool(effect="read", policies=[Shape(max_items=1)])
    def pair() -> tuple[int, int]:
        return 1, 2

    ran = []
    tools = [refund_tool(ran, Once("{order}"), Undo(print), version="1.0.0"), pair]
    body = said(("refund", {"order": "A"}), ("pair", {}))
    await Engine(tools, sqlite_url).aclose()
    before = stored(sqlite_url)
    async with Engine(tools, sqlite_url, policies=[DryRun()]) as engine:
        session = engine.session("s")
        assert codes(await session.respond(body, atomic=True)) == ["ok", "ok"]
        async with session.transaction():
            await session.respond(body)
        await session.respond(said(text="Done."))
        await engine.call("refund", {"order": "B"}, key="k")
    assert (stored(sqlite_url), ran) == (before, [])
    async with Engine(tools, sqlite_url) as engine:
        await engine.session("s").respond(body)
        await engine.call("refund", {"order": "B"}, key="k")
    assert ran == ["A", "B"]


@pytest.mark.parametrize("whole_session", [True, False])
async def test_a_paused_turn_outlasts_a_dry_one(whole_session):
    ran = []
    engine = Engine([refund_tool(ran, Approval()), refund_tool(ran, DryRun(), name="trial")])
    session = engine.session("s")
    paused = await session.respond(said(("refund", {"order": "A"})))
    await engine.approve(paused.pending[0].id, by="boss")
    dry = engine.session("s", dry_run=whole_session)
    await dry.respond(said(("refund" if whole_session else "trial", {"order": "A"})))
    if whole_session:
        assert (await dry.resume()).results == []
    assert ran == []
    assert (codes(await session.resume()), ran) == (["ok"], ["A"])


async def test_real_calls_run_beside_a_dry_tool():
    ran = []
    engine = Engine([refund_tool(ran), refund_tool(ran, DryRun(), name="trial")])
    turn = await engine.session().respond(
        said(("trial", {"order": "A"}), ("refund", {"order": "B"}))
    )
    assert ([result.degraded for result in turn.results], ran) == ([True, False], ["B"])


async def test_limits_and_caches_are_left_alone():
    reads = []

    @tool(effect="read", policies=[Cache(60)])
    async def stock() -> int:
        reads.append(1)
        return 40

    limits = RateLimit(1, per=60), Cost(1), Budget(caller=1), Invalidate("stock")
    engine = Engine([stock, refund_tool([], *limits)])
    values = [(await engine.call("stock", dry_run=dry)).value for dry in (True, False, True)]
    for _ in range(2):
        assert (await engine.call("refund", {"order": "A"}, dry_run=True)).ok
    await engine.call("stock")
    assert (values, reads) == ([1, 40, 1], [1])
    assert (await engine.call("refund", {"order": "A"})).ok
