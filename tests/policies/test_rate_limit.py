import asyncio
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.policies.observing import notices
from tests.policies.services import Scripted, down
from tests.support import code
from toolrail import Caller, DefinitionError, Engine, tool
from toolrail.policies import RateLimit
from toolrail.testing import FakeClock

ANN, BOB, CAT = Caller("ann"), Caller("bob"), Caller("cat")


async def ping():
    return "pong"


def pinger(name, *policies):
    return tool(ping, name=name, effect="read", policies=policies)


@pytest.mark.parametrize(
    "setting", [{"calls": 0}, {"per": 0}, {"by": "user"}, {"wait": -1}, {"group": ""}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(DefinitionError, match=f"RateLimit has {next(iter(setting))}="):
        RateLimit(**{"calls": 1, **setting})


async def test_refuses_until_the_oldest_call_stops_counting():
    service = Scripted(["up"], RateLimit(2, per=10))
    events = service.engine.events()
    await service.call()
    await service.clock.advance(4)
    await service.call()
    refused = await service.call()
    assert refused.content == (
        "Error (rate_limited): service did not run: its limit of 2 in 10 s is used up. "
        "The arguments were fine. Continue without it, or try again in 6 s."
    )
    await service.clock.advance(refused.error.retry_after)
    assert (await service.call()).ok
    assert not (await service.call()).ok
    assert [notice["retry_after"] for notice in await notices(events, "rate_limited")] == [6, 4]


async def test_each_attempt_counts():
    service = Scripted([down(), "up"], RateLimit(2, per=10))
    assert [code(await service.call()) for _ in range(2)] == ["ok", "rate_limited"]


@pytest.mark.parametrize("wait", [0, 3])
async def test_no_stretch_of_time_holds_too_many_calls(wait):
    limits = [RateLimit(3, per=1, wait=wait), RateLimit(7, per=4, wait=wait)]
    service, chance, tasks = Scripted(["up"], *limits), random.Random(0), []
    for _ in range(200):
        tasks.append(await service.start())
        if chance.random() < 0.2:
            chance.choice(tasks[-5:]).cancel()
        await service.clock.advance(chance.choice([0, 0, 0.125, 0.5]))
    await service.clock.run(asyncio.wait(tasks))
    starts = service.starts
    assert len(starts) > 0.85 * 7 * starts[-1] / 4
    for limit in limits:
        assert min(b - a for a, b in zip(starts, starts[limit.calls :], strict=False)) >= limit.per


async def test_queues_in_order_and_refuses_at_once_what_would_wait_too_long():
    service = Scripted(range(9), RateLimit(2, per=1, wait=2))
    tasks = [await service.start() for _ in range(7)]
    assert tasks.pop().result().error.retry_after == 3
    results = await service.clock.run(asyncio.gather(*tasks))
    assert [result.value for result in results] == [0, 1, 2, 3, 4, 5]
    assert service.starts == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("cancelled", [1, 2])
async def test_a_cancelled_waiter_gives_its_place_back(cancelled):
    service = Scripted(["up"], RateLimit(1, wait=3))
    tasks = [await service.start() for _ in range(4)]
    tasks[cancelled].cancel()
    await service.clock.advance()
    assert (await service.call()).ok
    assert service.starts == [0, 1, 2, 3]


async def test_callers_are_counted_apart():
    service = Scripted(["up"], RateLimit(1, by="caller"))
    results = [await service.call(caller=caller) for caller in (ANN, BOB, None, ANN, None)]
    assert [result.ok for result in results] == [True, True, True, False, False]


async def test_a_flood_of_callers_resets_no_count():
    service = Scripted(["up"], RateLimit(1, per=10, by="caller", max_callers=5))
    await service.call(caller=ANN)
    flood = [await service.call(caller=Caller(str(n))) for n in range(20)]
    assert sum(result.ok for result in flood) == 4
    assert code(await service.call(caller=ANN)) == "rate_limited"
    await service.clock.advance(10)
    assert (await service.call(caller=BOB)).ok


async def test_callers_that_never_ran_do_not_fill_the_table():
    service = Scripted(["up"], RateLimit(1, per=60, by="caller", max_callers=3), RateLimit(1))
    for n in range(10):
        await service.call(caller=Caller(str(n)))
    await service.clock.advance(1)
    assert (await service.call(caller=ANN)).ok


@pytest.mark.parametrize("order", [1, -1])
async def test_a_call_refused_by_one_limit_does_not_use_up_another(order):
    limits = [RateLimit(2, per=10), RateLimit(1, per=60, by="caller")]
    service = Scripted(["up"], *limits[::order])
    results = [await service.call(caller=caller) for caller in (ANN, ANN, ANN, BOB, CAT)]
    assert [result.ok for result in results] == [True, False, False, True, False]
    await service.clock.advance(10)
    assert (await service.call(caller=CAT)).ok


async def test_a_caller_who_waits_for_their_own_limit_holds_up_nobody():
    service = Scripted(["up"], RateLimit(2, wait=9), RateLimit(1, per=5, by="caller", wait=9))
    tasks = [await service.start(caller=caller) for caller in (ANN, ANN, BOB)]
    await service.clock.run(asyncio.gather(*tasks))
    assert service.starts == [0, 0, 5]


async def test_a_group_is_shared_and_an_engine_wide_limit_is_not():
    tools = [pinger(name, RateLimit(1, group="maps")) for name in "ab"] + [pinger("c"), pinger("d")]
    engine = Engine(tools, policies=[RateLimit(1)], clock=FakeClock())
    assert [(await engine.call(name)).ok for name in "abcdd"] == [True, False, True, True, False]


async def test_a_group_listed_twice_counts_a_call_once():
    maps = RateLimit(2, group="maps")
    engine = Engine([pinger("a", maps)], policies=[maps], clock=FakeClock())
    assert [(await engine.call("a")).ok for _ in range(3)] == [True, True, False]


def test_a_group_must_agree():
    with pytest.raises(DefinitionError, match="'maps' has two different limits"):
        Engine([pinger("a", RateLimit(1, group="maps")), pinger("b", RateLimit(2, group="maps"))])


def test_holds_across_threads_and_loops():
    engine = Engine([pinger("a", RateLimit(500), RateLimit(700, by="caller"))], clock=FakeClock())

    async def hammer():
        return sum([(await engine.call("a")).ok for _ in range(300)])

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda _: asyncio.run(hammer()), range(4))) == 500
