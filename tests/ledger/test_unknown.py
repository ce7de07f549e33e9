"""Writes whose outcome the model never got."""

import asyncio

import pytest

from tests.ledger.till import REWORDED, A, B, paying
from tests.support import code, codes, said, until
from toolrail import OperatorError
from toolrail.policies import RateLimit, Reconcile, Retry

UNKNOWN = "outcome_unknown"


@pytest.mark.parametrize(("fault", "sync"), [("drop", False), ("error", True)])
async def test_a_broken_write_is_unknown_and_holds_its_tool(make_till, bank, fault, sync):
    till = make_till(sync=sync)
    bank.will(fault)
    response = said(("pay", A, "call_Xk29fJ3mQp"), ("email", {}), ("balance", {}))
    for _ in range(2):
        assert codes(await till.session.respond(response)) == [UNKNOWN, "skipped", "ok"]
    await till.clock.advance(3600)
    assert await till.say(A) == [UNKNOWN]
    reworded = await till.ask(REWORDED)
    assert (code(reworded), "call_Xk29fJ3mQp" in reworded.content) == ("skipped", True)
    assert codes(await till.session.respond(said(("email", {})))) == ["ok"]
    assert codes(await till.engine.session().respond(paying(B))) == ["ok"]
    (listed,) = await till.ledger.unknown()
    assert (listed.arguments, listed.idempotency_key) == (A, bank.keys[0])
    assert bank.paid == ["A", "B"]


@pytest.mark.parametrize("sync", [False, True])
async def test_a_timeout_and_a_repeat_pay_once(make_till, bank, sync):
    till = make_till(sync=sync)
    assert await till.timed_out(till.say(A, B)) == [UNKNOWN, "skipped"]
    assert await till.say(A) == [UNKNOWN]
    await till.answer_late()
    assert await till.ledger.unknown() == []
    repeat = await till.ask(A)
    assert (repeat.value, repeat.replayed, bank.paid) == (1, True, ["A"])
    assert (await till.ask(A)).value == 2


async def test_an_unheard_success_stops_one_reworded_call(till, bank):
    await till.timed_out(till.say(A))
    await till.answer_late()
    stopped = await till.ask(REWORDED)
    assert (code(stopped), stopped.earlier.value, bank.paid) == ("skipped", 1, ["A"])
    assert await till.say(REWORDED) == ["ok"]


@pytest.mark.parametrize("known_by_then", [True, False])
async def test_a_stopped_rewording_stays_stopped_when_handed_in_again(till, bank, known_by_then):
    await till.timed_out(till.say(A))
    if known_by_then:
        await till.answer_late()
    response = paying(REWORDED)
    assert codes(await till.session.respond(response)) == ["skipped"]
    if not known_by_then:
        await till.answer_late()
    for _ in range(2):
        (result,) = (await till.session.respond(response)).results
        assert (code(result), result.arguments, bank.paid) == ("skipped", REWORDED, ["A"])


async def test_a_stopped_rewording_runs_once_the_first_is_known_to_have_failed(till, bank):
    await till.timed_out(till.say(A), "hold+decline")
    response = paying(B)
    assert codes(await till.session.respond(response)) == ["skipped"]
    await till.answer_late()
    for _ in range(2):
        assert codes(await till.session.respond(response)) == ["ok"]
    assert await till.say(A) == ["failed"]
    assert await till.say(A) == ["ok"]
    assert bank.paid == ["B", "A"]


async def test_a_write_that_outlasts_its_grace_stays_unknown(till, bank):
    await till.timed_out(till.say(A))
    await till.clock.advance(61)
    bank.release()
    assert await till.say(A) == [UNKNOWN]
    assert (len(await till.ledger.unknown()), bank.paid) == (1, ["A"])


async def test_an_operator_says_that_it_took_effect(till, bank):
    bank.will("drop")
    await till.say(A)
    (write,) = await till.ledger.unknown()
    assert (await till.ledger.settle(write.id, took_effect=True, by="ann", value=7)).settled_by
    with pytest.raises(OperatorError):
        await till.ledger.settle(write.id, took_effect=False, by="bob")
    assert ((await till.ask(A)).value, bank.paid) == (7, ["A"])


async def test_a_cleared_write_runs_again_under_its_first_key(make_till, bank):
    till = make_till(RateLimit(1, per=60))
    bank.will("unpaid+drop")
    first = paying(A)
    await till.session.respond(first)
    (write,) = await till.ledger.unknown()
    await till.ledger.settle(write.id, took_effect=False, by="ann")
    assert await till.say(A) == ["rate_limited"]
    await till.clock.advance(60)
    assert await till.say(A) == ["ok"]
    assert (await till.session.respond(first)).results[0].replayed
    assert bank.keys == [write.idempotency_key]


async def test_clearing_one_of_two_identical_doubts_leaves_the_hold(till, bank):
    first = await till.held(till.call(A), "hold+unpaid+drop")
    await till.clock.advance(1)
    bank.will("drop")
    await till.call(A)
    bank.release()
    await first
    await till.ledger.settle((await till.ledger.unknown())[0].id, took_effect=False, by="ann")
    assert (code(await till.call(A)), bank.paid) == (UNKNOWN, ["A"])


async def test_an_idempotent_write_is_retried_and_repeated_under_one_key(make_till, bank):
    till = make_till(Retry(attempts=2, delay=0), idempotent=True)
    bank.will("drop", "error", "decline")
    first = asyncio.create_task(till.say(A))
    await until(lambda: till.clock.sleeps)
    await till.clock.advance(1)
    assert await first == [UNKNOWN]
    assert await till.say(REWORDED) == ["skipped"]
    assert await till.say(A) == [UNKNOWN]  # a refusal now says nothing of the earlier attempts
    assert len(await till.ledger.unknown()) == 1
    assert await till.say(A) == ["ok"]
    assert await till.ledger.unknown() == []
    assert (len(bank.keys), len(set(bank.keys))) == (3, 1)
    assert await till.say(A) == ["ok"]
    assert len(set(bank.keys)) == 2


async def test_reconcile_settles_a_write_at_once(make_till, bank):
    till = make_till(Reconcile(bank.reconcile))
    bank.will("drop", "unpaid+drop")
    turn = await till.session.respond(paying(A, B))
    assert (codes(turn), turn.results[0].value) == (["ok", "failed"], 1)
    assert await till.ledger.unknown() == []
    assert await till.say(B) == ["ok"]
    assert bank.paid == ["A", "B"]


async def test_reconcile_that_cannot_tell_is_asked_again_later(make_till, bank):
    answers = [None, False, ValueError(), 1]

    async def reconcile(args, ctx):
        assert (args, ctx.idempotency_key) == (A, bank.keys[0])
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    till = make_till(Reconcile(reconcile))
    bank.will("drop")
    assert [await till.say(p) for p in (A, A, REWORDED)] == [[UNKNOWN], [UNKNOWN], ["skipped"]]
    await till.ledger.recover()
    assert await till.ledger.unknown() == []
    assert ((await till.ask(A)).value, bank.paid) == (1, ["A"])


async def test_not_found_is_no_answer_while_the_write_still_runs(make_till, bank):
    till = make_till(Reconcile(bank.reconcile))
    assert await till.timed_out(till.say(A), "hold+unpaid") == [UNKNOWN]
    assert (await till.say(A), bank.requests) == ([UNKNOWN], 1)


async def test_a_lone_call_is_held_for_ten_minutes_unless_it_has_a_key(till, bank):
    bank.will("drop", "drop")
    assert code(await till.call(A)) == code(await till.call(B, key="k")) == UNKNOWN
    assert (await till.call(REWORDED)).ok
    await till.clock.advance(599)
    assert code(await till.call(A)) == UNKNOWN
    await till.clock.advance(2)
    assert (await till.call(A)).ok
    assert code(await till.call(B, key="k")) == UNKNOWN
    assert len(await till.ledger.unknown()) == 2


async def test_a_lone_repeat_collects_a_late_result(till, bank):
    await till.timed_out(till.call(A))
    await till.answer_late()
    assert [(await till.call(A)).value for _ in range(2)] == [1, 2]


async def test_an_undeclared_tool_holds_only_identical_calls_for_ten_minutes(make_till, bank):
    till = make_till(effect=None)
    bank.will("drop")
    assert await till.say(A, B) == [UNKNOWN, "skipped"]
    assert await till.say(REWORDED) == ["ok"]
    await till.clock.advance(599)
    assert await till.say(A) == [UNKNOWN]
    await till.clock.advance(2)
    assert await till.say(A) == ["ok"]
    assert await till.timed_out(till.say(B)) == [UNKNOWN]


async def test_an_undeclared_tool_is_a_duplicate_only_under_a_repeated_id(make_till, bank):
    till, response = make_till(effect=None), paying(A, A)
    for _ in range(2):
        assert [result.value for result in (await till.session.respond(response)).results] == [1, 2]
    twice = said(("pay", B, "call_1"), ("pay", B, "call_1"))
    assert codes(await till.session.respond(twice)) == ["ok", "duplicate"]


@pytest.mark.parametrize(("effect", "expected"), [(None, "failed"), ("write", UNKNOWN)])
async def test_a_bug_is_unknown_only_in_a_declared_write(make_till, bank, effect, expected):
    till, bank.send = make_till(effect=effect), None
    assert await till.say(A) == [expected]
    assert len(await till.ledger.unknown()) == (expected == UNKNOWN)
