"""What is counted, and how replicas come to promote or roll back."""

import gc
import threading

import pytest

from tests.canary.support import callers, calls, offered, release, session_on, traffic
from tests.engine.test_versions import locked
from tests.support import said, until
from toolrail import Caller, Engine, OperatorError, ToolError, tool
from toolrail.core.limits import DAY
from toolrail.engine.succession import successor
from toolrail.observe.canary import watch
from toolrail.policies import Breaker, Cache, Canary, Fallback, Retry
from toolrail.store.sql import database
from toolrail.testing import FakeClock


async def test_a_failing_canary_is_rolled_back_by_itself_in_every_replica(
    shop, durable_url, monkeypatch
):
    monkeypatch.setattr(watch, "POLL_SECONDS", 0.02)
    shop.broken.add("1.1.0")
    async with Engine(shop.pair(), durable_url) as one, Engine(shop.pair(), durable_url) as idle:
        session, both = session_on(idle, "1.1.0"), await callers(one)
        for _ in range(30):
            for caller in both:
                await one.call("price", {}, caller)
        await until(lambda: offered(session) == "1.0.0")
        found = await release(idle)
        assert (found.state, found.decided_by) == ("rolled_back", None)
        assert found.reason.startswith("Clearly worse in success: 0.0% over")


async def test_replicas_add_up_their_calls(shop, durable_url):
    async with Engine(shop.pair(), durable_url) as one, Engine(shop.pair(), durable_url) as two:
        await traffic(one, 7)
        await traffic(two, 4)
        found = await release(one)
    assert (found.calls, found.stable_calls, found.stable) == (11, 11, "1.0.0")


async def test_promotion_takes_both_the_period_and_the_minimum(shop, store_url):
    clock = FakeClock()
    async with Engine(shop.pair(), store_url, clock=clock) as engine:
        await traffic(engine, 199)
        assert (await release(engine)).awaits == ["72 h more", "1 more call"]
        await clock.advance(3 * DAY - 1)
        await traffic(engine, 1)
        assert (await release(engine)).awaits == ["1 s more"]
        await clock.advance(1)
        engine.observer.flush()
        assert ((await release(engine)).state, offered(engine)) == ("promoted", "1.1.0")


async def test_one_that_is_a_little_worse_is_neither_promoted_nor_rolled_back(shop):
    clock = FakeClock()
    async with Engine(shop.pair(minimum=10), clock=clock) as engine:
        await traffic(engine, 40)
        shop.broken.add("1.1.0")
        await traffic(engine, 2)
        await clock.advance(4 * DAY)
        engine.observer.flush()
        found = await release(engine)
    assert (found.state, found.awaits) == ("running", ["success to hold"])


async def test_an_outage_of_both_versions_counts_against_neither(shop):
    async with Engine(shop.pair()) as engine:
        await traffic(engine, 50)
        shop.broken |= {"1.0.0", "1.1.0"}
        await traffic(engine, 50)
        assert (await release(engine)).state == "running"


async def test_one_session_that_keeps_failing_rolls_back_nothing(shop):
    async with Engine(shop.pair()) as engine:
        await traffic(engine, 20)
        session, (caller, _) = session_on(engine, "1.1.0"), await callers(engine)
        for n in range(30):
            shop.broken = {"1.1.0"}
            await calls(session, n=n)
            for _ in range(20):
                await engine.call("price", {}, caller)
            engine.observer.flush()
        found = await release(engine)
    assert (found.state, found.measures[0].canary) == ("running", pytest.approx(0.4))


async def test_as_many_failures_in_several_sessions_do(shop):
    shop.broken.add("1.1.0")
    async with Engine(shop.pair()) as engine:
        for n in range(60):
            await calls(engine.session(str(n)))
        engine.observer.flush()
        assert (await release(engine)).state == "rolled_back"


async def test_one_slow_session_rolls_back_nothing():
    clock = FakeClock()

    def taking(version, *policies):
        async def price(n: int = 0) -> None:
            await clock.sleep(5 if n < 0 else 0.1)

        return tool(description=version, version=version, effect="read", policies=policies)(price)

    async with Engine([taking("1"), taking("1.1", Canary(0.5, latency=1))], clock=clock) as engine:
        session = session_on(engine, "1.1")
        for _ in range(30):
            await clock.run(calls(session, n=-1))
        engine.observer.flush()
        found = await release(engine)
    assert (found.state, found.measures[1].holds) == ("running", False)


async def test_one_answer_that_cites_none_of_many_results_rolls_back_nothing(shop):
    async with Engine([shop.version("price", "1", Canary(1, citations=0.7))]) as engine:
        session = engine.session()
        await session.respond(said(*[("price", {"n": n}) for n in range(15)]))
        await session.respond(said(text="None of them is what you want."))
        engine.observer.flush()
        found = await release(engine)
    assert (found.state, found.measures[2].canary) == ("running", 0)


async def test_bad_arguments_and_cache_hits_are_not_the_tools_doing(shop):
    async with Engine(shop.pair(Cache(60))) as engine:
        assert await traffic(engine, 30, {"n": "many"}) == {"invalid_arguments": 60}
        assert await traffic(engine, 30, {"n": 1}) == {"ok": 60}
        found = await release(engine)
    assert (found.calls, found.stable_calls, found.measures[0].canary) == (1, 1, 1)


async def test_neither_a_fallback_nor_a_breaker_hides_failures(shop):
    async def down(n: int = 0) -> str:
        raise ToolError("It is down.", retryable=True)

    policies = [Canary(0.5), Retry(1), Breaker(2), Fallback(lambda args: "a guess")]
    canary = tool(name="price", version="1.1.0", effect="read", policies=policies)(down)
    async with Engine([shop.version("price", "1.0.0"), canary], clock=FakeClock()) as engine:
        assert await traffic(engine, 12) == {"ok": 24}
        assert (await release(engine)).state == "rolled_back"


@pytest.mark.parametrize(("seconds", "state"), [(0.11, "running"), (0.3, "rolled_back")])
async def test_latency_is_compared(seconds, state):
    clock = FakeClock()

    def taking(version, seconds, *policies):
        async def price(n: int = 0) -> None:
            await clock.sleep(seconds)

        return tool(version=version, effect="read", policies=policies)(price)

    async with Engine(
        [taking("1", 0.1), taking("1.1", seconds, Canary(0.5))], clock=clock
    ) as engine:
        for times in (20, 15):
            await clock.run(traffic(engine, times))
        found = await release(engine)
    assert (found.state, found.measures[1].canary) == (state, pytest.approx(seconds, rel=0.02))


async def test_a_version_whose_results_answers_do_not_cite_is_rolled_back():
    def giving(version, value, *policies):
        declare = tool(
            name="price", description=version, version=version, effect="read", policies=policies
        )
        return declare(lambda: {"euros": value})

    async with Engine([giving("1", 1234.5), giving("2", 77.25, Canary(0.5))]) as engine:
        for session in [session_on(engine, "1"), session_on(engine, "2")] * 12:
            await calls(session)
            await session.respond(said(text="It costs 1234.5 euros."))
        engine.observer.flush()
        found = await release(engine)
    assert found.reason.startswith("Clearly worse in citations: 0.0% over")


@pytest.mark.parametrize(
    ("settings", "broken", "state", "awaits"),
    [
        ({}, False, "promoted", []),
        ({}, True, "rolled_back", []),
        ({"citations": 0.5}, False, "running", ["citations to hold"]),
    ],
)
async def test_a_new_tool_is_held_to_thresholds(shop, settings, broken, state, awaits):
    clock, canary = FakeClock(), Canary(1, minimum=10, latency=1, **settings)
    shop.broken |= {"1"} if broken else set()
    async with Engine([shop.version("price", "1", canary)], clock=clock) as engine:
        for _ in range(2):
            for _ in range(5):
                await engine.call("price")
            engine.observer.flush()
            await clock.advance(3 * DAY)
        found = await release(engine)
    assert (found.state, found.awaits) == (state, awaits)


async def test_a_decision_outlasts_a_restart(shop, durable_url):
    async with Engine(shop.pair(share=0.99), durable_url) as engine:
        caller = (await callers(engine))[1]
        await engine.canaries.roll_back("price@1.1.0", by="ops", reason="Wrong currency.")
    async with Engine(shop.pair(share=0.99), durable_url) as engine:
        assert (await engine.call("price", {}, caller)).value == "1.0.0"
        found = await release(engine)
    assert (found.decided_by, found.reason) == ("ops", "Wrong currency.")


async def test_a_new_share_keeps_the_counts_and_a_new_threshold_does_not(shop, sqlite_url):
    counted = []
    for settings in ({}, {"share": 0.6}, {"success": 0.9}):
        async with Engine(shop.pair(**settings), sqlite_url) as engine:
            await traffic(engine, 3)
            found = await release(engine)
            counted.append((found.share, found.calls))
    assert counted == [(0.5, 3), (0.6, 6), (0.5, 3)]


async def test_the_next_canary_is_compared_with_the_one_that_was_promoted(shop):
    async with Engine([*shop.pair(), shop.version("price", "1.2.0", Canary())]) as engine:
        with pytest.raises(OperatorError, match=r"Name one of price@1\.\d\.0, price@1"):
            await engine.canaries.promote("price", by="ops")
        await engine.canaries.promote("price@1.1.0", by="ops")
        engine.observer.flush()
        assert (await engine.canaries.list())[0].stable == "1.1.0"
        assert (await engine.canaries.roll_back("price", by="ops")).version == "1.2.0"


async def test_in_an_outage_calls_go_on_and_are_counted_later(shop, sqlite_url, monkeypatch):
    async with Engine(shop.pair(), sqlite_url, record=False) as engine:
        await traffic(engine, 1)
        with monkeypatch.context() as patch, locked(sqlite_url):
            patch.setattr(database, "WAIT_SECONDS", 0.02)
            assert await traffic(engine, 5) == {"ok": 10}
        engine.observer.flush()
        assert (await release(engine)).calls == 6


async def test_a_canary_gets_no_call_until_the_store_has_told_of_it(shop, sqlite_url, monkeypatch):
    async with Engine(shop.pair(share=1), sqlite_url, record=False) as engine:
        await engine.approvals()
        with monkeypatch.context() as patch, locked(sqlite_url):
            patch.setattr(database, "WAIT_SECONDS", 0.02)
            assert (await engine.call("price", {}, Caller("u"))).value == "1.0.0"
        engine.observer.flush()
        assert (await engine.call("price", {}, Caller("u"))).value == "1.1.0"


async def test_a_reload_can_bring_a_canary_and_counts_each_call_once(shop):
    engine = Engine([shop.version("price", "1.0.0")])
    for _ in range(2):
        engine = successor(engine, shop.pair())
        await traffic(engine, 3)
    async with engine:
        assert (await release(engine)).calls == 6


@pytest.mark.parametrize("closes", [True, False])
async def test_its_thread_ends_with_the_engine(shop, monkeypatch, closes):
    monkeypatch.setattr(watch, "POLL_SECONDS", 0.01)
    engine, before = Engine(shop.pair()), set(threading.enumerate())
    await engine.call("price")
    (thread,) = (t for t in set(threading.enumerate()) - before if t.name == "toolrail-canary")
    if closes:
        await engine.aclose()
    else:
        engine.observer.flush()
        del engine
    await until(lambda: (gc.collect(), not thread.is_alive())[1])
