import asyncio
import threading

import pytest

from tests.policies.observing import notices
from toolrail import Caller, DefinitionError, Engine, ToolError, tool
from toolrail.policies import Cache, Rule
from toolrail.testing import FakeClock

SMALL, LARGE = {"amount": 5}, {"amount": 900}


def refunding(*policies, clock=None):
    paid = []

    @tool(effect="write", policies=policies)
    async def refund(amount: int) -> str:
        paid.append(amount)
        return "paid"

    return Engine([refund], clock=clock), paid


async def within_limit(args):
    return args["amount"] <= 500


async def test_a_broken_rule_gives_its_message_and_code():
    engine, paid = refunding(Rule(within_limit, "Refunds stop at 500", field="amount"))
    events = engine.events()
    error = (await engine.call("refund", LARGE)).error
    assert (error.code, error.rule, error.fields) == ("rejected", "within_limit", ("amount",))
    assert error.message == "refund did not run: Refunds stop at 500. (rule within_limit)"
    assert (await engine.call("refund", {"amount": "5"})).ok
    assert (paid, await notices(events, "rule")) == ([5], [{"rule": "within_limit"}])


async def test_a_permission_is_denied_even_when_the_answer_is_cached():
    own = Rule(lambda args, ctx: args["user"] == ctx.caller.id, "Not yours.", permission=True)

    @tool(effect="read", policies=[Cache(60, shared=True), own])
    async def balance(user: str) -> int:
        return 5

    engine = Engine([balance])
    assert (await engine.call("balance", {"user": "ann"}, Caller("ann"))).ok
    assert (await engine.call("balance", {"user": "ann"}, Caller("bob"))).error.code == "denied"


@pytest.mark.parametrize("verdict", [False, None, 1, "error: no such key", [True]])
async def test_only_true_passes(verdict):
    engine, paid = refunding(Rule(lambda: verdict, "No."))
    assert ((await engine.call("refund", SMALL)).error.code, paid) == ("rejected", [])


async def test_the_first_broken_rule_answers():
    rules = [Rule(lambda: True, "No.", code="a"), Rule(lambda: False, "No.", code="b")]
    engine, _ = refunding(*rules, Rule(lambda: False, "No.", code="c"))
    assert (await engine.call("refund", SMALL)).error.rule == "b"


@pytest.mark.parametrize("fault", ["raises", "hangs"])
async def test_a_rule_that_fails_denies_and_keeps_its_text_from_the_model(fault, caplog):
    async def check():
        if fault == "hangs":
            await clock.sleep(60)
            return True
        raise RuntimeError("password=hunter2")

    clock = FakeClock()
    engine, paid = refunding(Rule(check, "No."), clock=clock)
    result = await clock.run(engine.call("refund", SMALL))
    assert (result.error.code, paid) == ("denied", [])
    assert "hunter2" not in result.content
    assert result.error.reference in caplog.text


async def test_a_tool_error_reaches_the_model():
    def check(args):
        raise ToolError("Only 3 is left.", hint="Ask for less.")

    error = (await refunding(Rule(check, "No."))[0].call("refund", SMALL)).error
    assert error.message == "refund did not run: Only 3 is left. Ask for less. (rule check)"


async def test_an_engine_wide_rule_skips_tools_without_its_field():
    @tool(effect="read")
    async def quote(amount: int) -> None: ...

    @tool(effect="read")
    async def ping() -> None: ...

    engine = Engine([quote, ping], policies=[Rule(within_limit, "No.", field="amount")])
    assert [(await engine.call("quote", LARGE)).ok, (await engine.call("ping")).ok] == [False, True]


async def test_an_audit_follows_only_calls_that_ran_and_delays_none():
    release = asyncio.Event()

    async def fraud(args):
        await release.wait()
        return args["amount"] < 100

    audit, floor = Rule(fraud, "No.", audit=True), Rule(lambda args: args["amount"] > 0, "No.")
    engine, paid = refunding(audit, floor)
    events = engine.events()
    for amount in (5, 900, 0):
        await engine.call("refund", {"amount": amount})
    assert paid == [5, 900]
    release.set()
    await engine.aclose()
    assert sorted(notice["passed"] for notice in await notices(events, "audit")) == [False, True]


async def test_audits_that_cannot_keep_up_are_skipped(monkeypatch):
    async def slow():
        await clock.sleep(4)
        return True

    monkeypatch.setattr("toolrail.policies.rule.CONCURRENT_AUDITS", 1)
    clock = FakeClock()
    engine, _ = refunding(Rule(slow, "No.", audit=True), clock=clock)
    events = engine.events()
    for amount in range(3):
        await engine.call("refund", {"amount": amount})
    await clock.advance(10)
    assert await notices(events, "audit_skipped") == [{"rule": "slow"}]


@pytest.mark.parametrize("raises", [False, True])
async def test_a_sync_audit_leaves_the_event_loop_free(raises):
    release = threading.Event()

    def slow(args):
        return release.wait(5) and 1 / (not raises) == 1

    engine, _ = refunding(Rule(slow, "No.", audit=True))
    events = engine.events()
    await engine.call("refund", SMALL)
    await FakeClock().advance()
    release.set()
    await engine.aclose()
    [notice] = await notices(events, "audit")
    assert (notice["passed"], notice["reference"] is not None) == (not raises, raises)


@pytest.mark.parametrize(
    ("make", "fix"),
    [
        (lambda: Rule(within_limit, "No.", permission=True, audit=True), "Remove audit=True"),
        (lambda: Rule("amount < 5", "No."), "takes a function and a message"),
        (lambda: Rule(within_limit, "No.", timeout=0), "above zero"),
        (lambda: refunding(Rule(within_limit, "No.", field="amuont")), "there are: amount"),
    ],
)
def test_mistakes_name_their_fix(make, fix):
    with pytest.raises(DefinitionError, match=fix):
        make()
