"""Rate limits, concurrency limits and breakers across engines."""

import asyncio
import random

import pytest

from tests.policies.observing import notices
from tests.replicas.service import Service, codes_of, noticed
from tests.support import cancel, code
from toolrail import Caller, Engine
from toolrail.policies import Breaker, Cache, Concurrency, Fallback, RateLimit
from toolrail.testing import FakeClock


async def test_a_rate_limit_counts_every_replica_and_words_its_refusal_alike(replica):
    service = Service(RateLimit(5, per=600))
    engines = [replica(service.tool) for _ in range(3)]
    results = await asyncio.gather(*(engines[n % 3].call("service") for n in range(30)))
    assert sum(result.ok for result in results) == service.runs == 5
    alone = Engine([service.tool])
    await codes_of([alone], 5)
    shared, local = (await engines[0].call("service")).error, (await alone.call("service")).error
    assert shared.message.partition("try again")[0] == local.message.partition("try again")[0]
    assert 500 < shared.retry_after <= 600


async def test_a_call_that_one_limit_refuses_uses_up_no_other(replica):
    service = Service(RateLimit(3, per=600), RateLimit(1, per=600, by="caller"))
    engines = [replica(service.tool) for _ in range(2)]
    assert await codes_of(engines, 3, caller=Caller("a")) == ["ok", *["rate_limited"] * 2]
    later = [(await codes_of(engines, 1, caller=Caller(name)))[0] for name in "bcd"]
    assert later == ["ok", "ok", "rate_limited"]


async def test_a_group_spans_tools_and_callers_are_bounded(replica):
    limit = RateLimit(1, per=600, by="caller", group="maps", max_callers=2)
    first, second = replica(Service(limit).tool), replica(Service(limit, name="other").tool)
    assert code(await first.call("service", None, Caller("a"))) == "ok"
    answers = [code(await second.call("other", None, Caller(name))) for name in "abc"]
    assert answers == ["rate_limited", "ok", "rate_limited"]


async def test_a_queued_call_books_its_turn_and_gives_it_up_if_cancelled(replica):
    service, clock = Service(RateLimit(1, per=600, wait=700)), FakeClock()
    first, second = replica(service.tool, clock=clock), replica(service.tool, clock=clock)
    await first.call("service")
    events, waiting = second.events(), asyncio.ensure_future(second.call("service"))
    assert 500 < (await noticed(events, "rate_limit_queued"))["delay"] <= 600
    assert code(await first.call("service")) == "rate_limited"
    await cancel(waiting)
    events, waiting = second.events(), asyncio.ensure_future(second.call("service"))
    await noticed(events, "rate_limit_queued")
    await clock.advance(600)
    assert (await waiting).value == 2


async def test_a_window_moves_on(replica):
    engine = replica(Service(RateLimit(1, per=0.001, wait=30)).tool)
    assert await codes_of([engine], 5) == ["ok"] * 5


async def test_concurrency_holds_across_replicas_and_serves_all(replica):
    service = Service(Concurrency(3))
    engines = [replica(service.tool) for _ in range(3)]
    held = [await service.begun(engine.call("service")) for engine in engines]
    events = engines[0].events()
    rest = [asyncio.ensure_future(engines[n % 3].call("service")) for n in range(30)]
    await noticed(events, "concurrency_queued")
    assert service.runs == 3
    service.release()
    assert {code(result) for result in await asyncio.gather(*held, *rest)} == {"ok"}
    assert service.most == 3


async def test_a_slot_goes_to_the_replica_that_has_waited_longest(replica):
    service = Service(Concurrency(1))
    busy, other = replica(service.tool), replica(service.tool)
    held = await service.begun(busy.call("service"))
    events, waiting = other.events(), asyncio.ensure_future(other.call("service"))
    await noticed(events, "concurrency_queued")
    later = asyncio.gather(*(busy.call("service") for _ in range(5)))
    service.release()
    assert (await waiting).value == 2
    await asyncio.gather(held, later)


@pytest.mark.parametrize("settings", [{"wait": 0}, {"queue": 0}])
async def test_a_cancelled_or_refused_call_leaves_no_place_behind(replica, settings):
    service = Service(Concurrency(1, **settings))
    first, second = replica(service.tool), replica(service.tool)
    held = await service.begun(first.call("service"))
    assert code(await second.call("service")) == "unavailable"
    await cancel(held)
    assert await codes_of([first, second], 4) == ["ok"] * 4


async def test_a_write_that_runs_on_keeps_its_slot(replica):
    service = Service(Concurrency(1, wait=0), effect="write")
    first, second = replica(service.tool), replica(service.tool)
    await cancel(await service.begun(first.call("service")))
    assert code(await second.call("service")) == "unavailable"
    service.release()
    await first.aclose()
    assert code(await second.call("service")) == "ok"


async def test_a_failed_call_frees_its_slot_for_its_fallback(replica):
    slot = Concurrency(1, group="one", wait=0)
    main, spare = Service(slot, Fallback("spare")), Service(slot, name="spare")
    main.down = True
    assert (await replica(main.tool, spare.tool).call("service")).degraded


async def test_failures_on_several_replicas_open_the_breaker_for_all(replica):
    service = Service(Breaker(failures=3, reset=600))
    engines = [replica(service.tool) for _ in range(4)]
    events, service.down = engines[2].events(), True
    assert await codes_of(engines, 8) == ["failed"] * 3 + ["unavailable"] * 5
    assert await notices(events, "breaker_opened") == [{"seconds": 600}]


async def test_one_replica_probes_and_closes_it_for_all(replica):
    service = Service(Breaker(failures=2, reset=1e-6))
    first, second = replica(service.tool), replica(service.tool)
    await codes_of([first], 2, arguments={"n": -1})
    await cancel(await service.begun(first.call("service")))
    events, probe = first.events(), await service.begun(first.call("service"))
    assert code(await second.call("service")) == "unavailable"
    service.release()
    assert (await probe).ok
    assert await notices(events, "breaker_closed") == [{}]
    held = await service.begun(first.call("service"))
    assert code(await second.call("service")) == "ok"
    await cancel(held)


@pytest.mark.parametrize(
    "breaker", [Breaker(4, 600), Breaker(None, 600, rate=0.6, minimum=8, window=600)]
)
@pytest.mark.parametrize("seed", range(4))
async def test_the_shared_breaker_opens_exactly_when_the_local_one_does(replica, breaker, seed):
    async def story(make):
        service, chance, held, told = Service(breaker), random.Random(seed), [], []
        engine = make(service.tool)
        while "unavailable" not in told:
            call = engine.call("service", {"n": -(chance.random() < 0.65)})
            if chance.random() < 0.2 and code(await engine.call("service", {"n": -1})) == "failed":
                service.held, before = True, service.runs
                held.append(asyncio.ensure_future(call))
                while service.runs == before and not held[-1].done():
                    await asyncio.sleep(0)
                service.held = False
            else:
                told.append(code(await call))
            if chance.random() < 0.3:
                for gate, task in zip(service._gates[::-1], held[::-1], strict=False):
                    gate.set()
                    await task
        service.release()
        await asyncio.gather(*held)
        return told

    assert await story(replica) == await story(lambda tool: Engine([tool]))


async def test_a_hit_or_an_open_breaker_uses_up_no_rate_limit(replica):
    service = Service(Cache(600), Breaker(1, 600), RateLimit(2, 600, group="g"))
    other = Service(RateLimit(2, 600, group="g"), name="other")
    engine = replica(service.tool, other.tool)
    assert await codes_of([engine], 3, arguments={"n": -1}) == ["failed", *["unavailable"] * 2]
    assert await codes_of([engine], 2, "other") == ["ok", "rate_limited"]
    cached = replica(Service(Cache(600), RateLimit(1, 600), name="cached").tool)
    assert await codes_of([cached], 3, "cached") == ["ok"] * 3
