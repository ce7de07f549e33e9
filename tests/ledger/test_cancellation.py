"""The caller leaves, at each point of a write."""

import asyncio
import itertools

import pytest

from tests.ledger.till import REWORDED, TIMEOUT, A, B, paying
from tests.support import cancel, code, until
from toolrail.policies import Concurrency, Once


@pytest.mark.parametrize("sync", [False, True])
async def test_a_started_write_runs_on_and_a_repeat_gets_its_result(make_till, bank, sync):
    till = make_till(sync=sync)
    await cancel(await till.held(till.say(A, B)))
    assert await till.say(REWORDED) == ["skipped"]
    repeat = asyncio.create_task(till.ask(A))
    bank.release()
    assert ((await repeat).value, bank.paid) == (1, ["A"])


async def test_a_write_that_its_caller_left_still_times_out(till, bank):
    await cancel(await till.held(till.say(A)))
    await till.clock.advance(TIMEOUT + 1)
    assert await till.say(A) == ["outcome_unknown"]
    assert len(await till.ledger.unknown()) == 1


async def test_a_finished_write_of_an_unfinished_turn_is_not_delivered(till, bank):
    bank.will("", "hold")
    turn = asyncio.create_task(till.say(A, B))
    await until(lambda: bank.requests == 2)
    await cancel(turn)
    await till.answer_late()
    assert (await till.say(A, B), bank.paid) == (["ok", "ok"], ["A", "B"])


async def test_an_undelivered_lone_call_is_held_for_ten_minutes(till, bank):
    for payment in (A, B):
        await cancel(await till.held(till.call(payment)))
        await till.answer_late()
    await till.clock.advance(599)
    assert (await till.call(A)).replayed
    await till.clock.advance(2)
    assert not (await till.call(B)).replayed


async def test_a_write_that_waits_for_a_slot_is_freed(make_till, bank):
    till = make_till(Concurrency(1), Once("{order}"))
    first = await till.held(till.call(A))
    claimed = asyncio.Event()

    async def watch(name, run):
        verdict = await run()
        if name == "claim":
            claimed.set()
        return verdict

    with till.intercepting(watch):
        queued = asyncio.create_task(till.say(B))
        await claimed.wait()
    await cancel(queued)
    bank.release()
    await first
    assert (await till.say(B), bank.paid) == (["ok"], ["A", "B"])


async def test_a_second_claimant_that_leaves_disturbs_nothing(till, bank):
    response = paying(A)
    first = await till.held(till.session.respond(response))
    second = asyncio.create_task(till.session.respond(response))
    await asyncio.wait([second], timeout=0.02)
    await cancel(second)
    bank.release()
    assert (await first).results[0].ok
    assert (await till.ask(A)).value == 2


@pytest.mark.parametrize("door", ["turn", "key", "no key"])
async def test_leaving_during_any_work_of_the_store_neither_doubles_nor_blocks(till, bank, door):
    def start(payment):
        if door == "turn":
            return till.ask(payment)
        return till.call(payment, key=payment["order"] if door == "key" else None)

    for point in itertools.count():
        payment, steps = {"order": str(point), "amount": 1}, itertools.count()

        async def leave(name, run, point=point, steps=steps):
            value = await run()
            if next(steps) == point:
                raise asyncio.CancelledError  # as a store does: once the work has ended
            return value

        with till.intercepting(leave):
            task = asyncio.create_task(start(payment))
            await asyncio.wait([task])
        if not task.cancelled():
            break
        assert code(await start(payment)) == "ok"
        assert bank.paid.count(str(point)) == 1
    assert point >= (2 if door == "turn" else 1)  # in memory, a lone call waits only for its claim
    assert await till.ledger.unknown() == []
