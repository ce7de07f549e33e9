"""Two turns of one session do not interleave their writes, whichever replicas serve them."""

import asyncio

import pytest

from tests.support import cancel, codes, said, until
from toolrail import Engine, tool
from toolrail.policies import turn_place
from toolrail.store import turn_line
from toolrail.store.records import SessionRecord
from toolrail.testing import FakeClock


class Fleet:
    """Engines on one store, or one engine if that is in memory. A write of "hold" is held."""

    def __init__(self, url):
        self.log, self.go_on, self.clock = [], asyncio.Event(), FakeClock()

        @tool(effect="write", timeout=600)
        async def note(text: str) -> int:
            self.log.append(text)
            await (self.go_on.wait() if text == "hold" else asyncio.sleep(0))
            return len(self.log)

        @tool(effect="write")
        async def other(text: str) -> None:
            self.log.append(text)

        self.engines = [
            Engine([note, other], url, clock=self.clock) for _ in range(2 if url else 1)
        ]

    def say(self, engine, *texts, session="chat", name="note"):
        turn = said(*((name, {"text": text}) for text in texts))
        session = self.engines[engine % len(self.engines)].session(session)
        return asyncio.ensure_future(session.respond(turn))

    async def holding(self, *texts):
        turn = self.say(0, "hold", *texts)
        await until(lambda: "hold" in self.log)
        return turn

    async def line_is(self, length):
        def count(tx):
            line = tx.get(SessionRecord, "/chat").line
            return len(line["places"]) if line else 0

        async with asyncio.timeout(30):
            while await self.engines[0]._runtime.store.run("/chat", False, count) != length:
                await asyncio.sleep(0)


@pytest.fixture
async def fleet(store_url):
    fleet = Fleet(store_url)
    yield fleet
    fleet.go_on.set()
    for engine in fleet.engines:
        await engine.aclose()
    assert not turn_place._here


async def test_the_writes_of_each_turn_stay_together(fleet):
    turns = [fleet.say(n, *(f"{n}{step}" for step in "abc")) for n in range(8)]
    assert [codes(turn) for turn in await asyncio.gather(*turns)] == [["ok"] * 3] * 8
    order = [text[0] for text in fleet.log[::3]]
    assert fleet.log == [f"{n}{step}" for n in order for step in "abc"]
    await fleet.line_is(0)


async def test_other_sessions_do_not_wait(fleet):
    first = await fleet.holding()
    assert codes(await fleet.say(1, "free", session="other")) == ["ok"]
    fleet.go_on.set()
    await first


@pytest.mark.parametrize("engine", [0, 1])
async def test_a_turn_that_waited_repeats_no_write_that_it_overlapped(fleet, engine):
    await fleet.say(0, "earlier")
    first = await fleet.holding("next")
    second = fleet.say(engine, "hold", "next", "earlier")
    await fleet.line_is(2)
    fleet.go_on.set()
    await first
    assert [result.replayed for result in (await second).results] == [True, True, False]
    await fleet.say(engine, "next")
    assert fleet.log == ["earlier", "hold", "next", "earlier", "next"]


async def test_a_cancelled_turn_gives_up_its_place_waiting_or_not(fleet):
    first, second = await fleet.holding("never"), fleet.say(0, "never either")
    await fleet.line_is(2)
    third = fleet.say(0, "third", name="other")
    await fleet.line_is(3)
    await cancel(second)
    await cancel(first)
    assert (codes(await third), fleet.log) == (["ok"], ["hold", "third"])


@pytest.mark.parametrize("door", ["async", "sync", "policy"])
async def test_a_write_may_hand_turns_to_its_own_session(store_url, door):
    log, turns = [], [said(("note", {"text": text})) for text in "ab"]

    @tool(effect="write")
    async def note(text: str) -> None:
        log.append(text)

    async def hand_in():
        return [codes(await session.respond(turn)) for turn in turns]

    async def policy(call, proceed):
        await hand_in()
        return await proceed(call)

    function, policies = {
        "async": (hand_in, []),
        "sync": (lambda: [codes(session.respond_sync(turn)) for turn in turns], []),
        "policy": (lambda: None, [policy]),
    }[door]
    outer = tool(function, name="outer", effect="write", policies=policies)
    async with Engine([outer, note], store_url) as engine, asyncio.timeout(20):
        session = engine.session("chat")
        turn = await session.respond(said(("outer", {}), ("note", {"text": "c"})))
    assert (codes(turn), log) == (["ok", "ok"], ["a", "b", "c"])


async def test_the_line_is_bounded(fleet, monkeypatch):
    monkeypatch.setattr(turn_line, "LONGEST_LINE", 1 if len(fleet.engines) > 1 else 0.1)
    first = await fleet.holding()
    assert codes(await fleet.say(1, "refused")) == ["unavailable"]
    fleet.go_on.set()
    await first


@pytest.mark.parametrize("store_url", ["sqlite", "postgres"], indirect=True)
async def test_a_turn_whose_lease_has_lapsed_is_overtaken_and_writes_no_more(fleet, monkeypatch):
    monkeypatch.setattr(turn_place.Place, "_renew", lambda _: None)
    first = await fleet.holding("late")
    await fleet.clock.advance(turn_line.LEASE_SECONDS + 1)
    assert codes(await fleet.say(1, "second", name="other")) == ["ok"]
    fleet.go_on.set()
    assert (codes(await first), fleet.log) == (["ok", "skipped"], ["hold", "second"])


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
async def test_a_stalled_replicas_waiting_turns_do_not_each_get_a_lease(fleet, monkeypatch):
    monkeypatch.setattr(turn_place.Place, "_renew", lambda _: None)
    first, waiting = await fleet.holding(), [fleet.say(0, text) for text in "ab"]
    await fleet.line_is(3)
    await fleet.clock.advance(turn_line.LEASE_SECONDS + 1)
    assert codes(await asyncio.wait_for(fleet.say(1, "second", name="other"), 20)) == ["ok"]
    fleet.go_on.set()
    await first
    assert [codes(await turn) for turn in waiting] == [["unavailable"]] * 2


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
async def test_a_slow_turn_renews_its_lease(fleet, monkeypatch):
    monkeypatch.setattr(turn_line, "LEASE_SECONDS", 0.01)
    renewals, renew = [], turn_line.renew
    monkeypatch.setattr(turn_line, "renew", lambda *args: renewals.append(renew(*args)))
    first = await fleet.holding("next")
    await fleet.clock.advance(60)
    seen = len(renewals)
    await until(lambda: len(renewals) > seen + 3)
    second = fleet.say(1, "second", name="other")
    await fleet.line_is(2)
    fleet.go_on.set()
    await asyncio.gather(first, second)
    assert fleet.log == ["hold", "next", "second"]


def test_a_turn_whose_loop_was_abandoned_holds_nothing_up(monkeypatch):
    monkeypatch.setattr(turn_place, "CHECK_SECONDS", 0.001)
    fleet, loop = Fleet(None), asyncio.new_event_loop()

    async def go_on():
        return codes(await fleet.say(0, "second", name="other"))

    first = loop.run_until_complete(fleet.holding("late"))
    assert asyncio.run(go_on()) == ["ok"]
    fleet.go_on.set()
    assert codes(loop.run_until_complete(first)) == ["ok", "skipped"]
    loop.close()
