"""Which calls are the same call, and which repeats are deliberate."""

import asyncio

import pytest

from tests.ledger.till import REWORDED, A, B, paying
from tests.support import code, codes, said
from toolrail import Caller
from toolrail.policies import Budget, Cost, Once, RateLimit
from toolrail.testing import ScriptedTurn


@pytest.mark.parametrize("sync", [False, True])
async def test_the_same_turn_again_gives_the_stored_results(make_till, bank, sync):
    till, response = make_till(sync=sync), paying(A, B)
    first, again = [await till.session.respond(response) for _ in range(2)]
    assert [(r.value, r.replayed) for r in first.results] == [(1, False), (2, False)]
    assert [(r.value, r.replayed) for r in again.results] == [(1, True), (2, True)]
    assert again.messages == first.messages == (await till.session.resume()).messages
    assert bank.paid == ["A", "B"]


async def test_a_second_claimant_waits_for_the_first(till, bank):
    response = paying(A)
    first = await till.held(till.session.respond(response))
    others = [asyncio.create_task(till.session.respond(response)) for _ in range(3)]
    assert not (await asyncio.wait(others, timeout=0.02))[0]
    bank.release()
    assert [turn.results[0].value for turn in await asyncio.gather(first, *others)] == [1] * 4
    assert bank.paid == ["A"]


async def test_a_stream_and_its_body_are_one_turn(till, bank):
    for dialect in ("openai-chat", "openai-responses", "anthropic", "gemini"):
        script = ScriptedTurn(("pay", A))
        await till.session.respond(script.stream(dialect))
        assert (await till.session.respond(script.body(dialect))).results[0].replayed
    assert bank.paid == ["A"] * 4


async def test_identity_takes_in_caller_session_and_arguments(till, bank):
    def response(payment):
        return said(("pay", payment, "call_Xk29fJ3mQp"), id="chatcmpl-9aB3xYz81LmN")

    for id, caller in [("s", None), ("t", None), ("s", Caller("ann")), ("s", Caller("bob"))]:
        await till.engine.session(id, caller).respond(response(A))
    for payment in (B, A, B):
        await till.engine.session("s").respond(response(payment))
    assert bank.paid == ["A", "A", "A", "A", "B"]


async def test_only_a_strong_id_or_a_turn_id_names_a_turn(till, bank):
    async def payments(response_id, call_id, **options):
        before = len(bank.paid)
        for _ in range(2):
            await till.session.respond(said(("pay", A, call_id), id=response_id), **options)
        return len(bank.paid) - before

    assert await payments("chatcmpl-273", "call_0") == 2
    assert await payments("", "functions.pay:0") == 2
    assert await payments("chatcmpl-9aB3xYz81LmN", "call_0") == 1
    assert await payments("chatcmpl-273", "call_Xk29fJ3mQp") == 1
    assert await payments("chatcmpl-273", "call_0", turn_id="7") == 1


async def test_a_turn_id_outranks_the_providers_ids(till, bank):
    response = paying(A)
    await till.session.respond(response, turn_id="1")
    assert (await till.session.respond(paying(A), turn_id="1")).results[0].replayed
    assert not (await till.session.respond(response, turn_id="2")).results[0].replayed
    assert bank.paid == ["A", "A"]


async def test_the_same_write_twice_in_a_turn_is_a_duplicate(till, bank):
    response = said(("pay", A), ("balance", {}), ("pay", '{"amount": 10.0, "order": "A"}'))
    for _ in range(2):
        turn = await till.session.respond(response)
        assert codes(turn) == ["ok", "ok", "duplicate"]
    assert "on purpose" in turn.results[2].content
    assert bank.paid == ["A"]


async def test_a_write_between_or_a_later_turn_makes_a_repeat_deliberate(till, bank):
    assert await till.say(A, B, A) == ["ok"] * 3
    assert not (await till.ask(A)).replayed
    assert await till.say(REWORDED) == ["ok"]
    assert bank.paid == ["A", "B", "A", "A", "A"]
    assert len(set(bank.keys)) == 5


async def test_a_tools_own_failure_is_replayed_and_holds_nothing(till, bank):
    bank.will("decline")
    response = paying(A, B)
    for _ in range(2):
        assert codes(await till.session.respond(response)) == ["failed", "ok"]
    assert await till.say(A) == ["ok"]
    assert (bank.paid, bank.requests) == (["B", "A"], 3)


async def test_a_call_that_never_started_frees_its_claim_and_key(make_till, bank):
    till, response = make_till(Once("{order}"), RateLimit(1, per=60)), paying(A, B)
    assert codes(await till.session.respond(response)) == ["ok", "rate_limited"]
    assert [write.arguments for write in await till.ledger.once_keys("pay")] == [A]
    await till.clock.advance(60)
    assert codes(await till.session.respond(response)) == ["ok", "ok"]
    assert bank.paid == ["A", "B"]


async def test_a_call_over_budget_leaves_its_key_to_another_session(make_till, bank):
    till = make_till(Once("{order}"), Cost(1), Budget(session=1))
    assert await till.say(A, B) == ["ok", "over_budget"]
    assert codes(await till.engine.session().respond(paying(B))) == ["ok"]


async def test_a_key_is_the_identity_of_a_lone_call(till, bank):
    first = await till.call(A, key="k")
    again = await till.call('{"amount": 10.0, "order": "A"}', key="k")
    assert (again.value, again.replayed) == (first.value, True)
    assert (await till.engine.call("email", key="k")).value == "sent"
    assert (await till.call(A, key="k", caller=Caller("ann"))).value == 2
    assert (await till.call(A, key="other")).value == 3


async def test_a_key_reused_with_other_arguments_is_refused(till, bank):
    assert code(await till.call({"order": "A"}, key="k")) == "invalid_arguments"
    await till.call(A, key="k")
    refused = await till.call(REWORDED, key="k")
    assert (code(refused), refused.value, refused.earlier) == ("duplicate", None, None)
    assert bank.paid == ["A"]


async def test_concurrent_lone_calls_share_a_run_only_under_one_key(till, bank):
    await asyncio.gather(*(till.call(A, key="k") for _ in range(8)))
    first = await till.held(till.call(B))
    assert (await till.call(B)).ok
    bank.release()
    assert (await first).ok
    assert (await till.call(B)).ok
    assert bank.paid == ["A", "B", "B", "B"]
