import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.observe.watching import answer, flushed, weather
from tests.support import said, until
from toolrail import Caller, DefinitionError, Engine, StoreError
from toolrail.observe import Key, Recording, Records, folding, recorder, tables
from toolrail.observe.tables import DAY, HOUR, MINUTE
from toolrail.store.sql import database
from toolrail.store.sql.handle import SqlStore
from toolrail.testing import FakeClock

MIDNIGHT = 20_000 * DAY
OSLO = {"city": "Oslo"}


@pytest.fixture(autouse=True)
def fold_at_once(monkeypatch):
    monkeypatch.setattr(folding, "FRESH_ROWS", 3)
    monkeypatch.setattr(recorder, "TIDY_SECONDS", 0)


def calls(records, *period):
    return records.report(*period)["totals"]["calls"]


async def test_any_period_has_just_its_own_calls(durable_url):
    clock = FakeClock(MIDNIGHT)
    moments = [0, 23 * HOUR, DAY, 2 * DAY + 5, 3 * DAY - 70, 3 * DAY + HOUR, 3 * DAY + HOUR + 130]
    async with Engine([weather], durable_url, clock=clock) as engine:
        for number, clock.elapsed in enumerate(moments):
            for _ in range(2**number):
                await engine.call("weather", OSLO)
            engine.observer.flush()
    records = engine.records
    for since, until_, expected in [
        (None, None, 127),
        (HOUR, None, 126),
        (23 * HOUR, 3 * DAY, 30),
        (None, DAY, 3),
        (3 * DAY - 2 * MINUTE, None, 112),
        (3 * DAY - MINUTE, 3 * DAY + HOUR + MINUTE, 32),
        (9 * DAY, None, 0),
    ]:
        period = [moment and MIDNIGHT + moment for moment in (since, until_)]
        overview = records.overview(*period)
        points = overview["timeline"]["points"]
        assert overview["totals"]["calls"] == sum(point["calls"] for point in points) == expected
        assert len(points) <= 121
    page = records.tool("weather")
    assert sum(bar["calls"] for bar in page["histogram"]) == page["calls"] == 127
    assert list(page["values"]["city"]["values"]) == ["Oslo"]
    assert records.tool("other") is records.tool("") is None


async def test_search(durable_url):
    clock, odd = FakeClock(MIDNIGHT), "o'd%\0\ud800"
    async with Engine([weather], durable_url, clock=clock) as engine:
        made = [("ada", "weather", OSLO), ("ada", "weather", {}), (odd, "x", {})]
        for clock.elapsed, (who, *call) in enumerate(made):
            session = engine.session(who, Caller(who))
            await session.respond(said(tuple(call)))
            await session.respond(answer("Well."))
        clock.elapsed = 3
        await engine.call("weather", OSLO)
    for terms, expected in [
        ({}, [3, 2, 1, 0]),
        ({"caller": "ada"}, [1, 0]),
        ({"session": odd}, [2]),
        ({"trace": session.trace_id}, [2]),
        ({"tool": "weather", "code": "ok"}, [3, 0]),
        ({"tool": "(unknown)"}, [2]),
        ({"code": "ok"}, [3, 0]),
        ({"code": "error"}, [2, 1]),
        ({"caller": "ada", "code": "ok"}, [0]),
        ({"session": "ada", "caller": "ada", "code": "invalid_arguments"}, [1]),
        ({"since": MIDNIGHT + 1, "until": MIDNIGHT + 3}, [2, 1]),
        ({"limit": 1}, [3]),
        ({"tool": "' OR ''='"}, []),
    ]:
        assert [call["at"] - MIDNIGHT for call in engine.records.search(**terms)] == expected, terms
    assert [len(engine.records.runs(**terms)) for terms in ({}, {"session": "ada"})] == [3, 2]


async def test_paging_loses_no_call_of_the_same_instant(durable_url):
    async with Engine([weather], durable_url, clock=FakeClock(MIDNIGHT)) as engine:
        made = [(await engine.call("weather", OSLO)).call_id for _ in range(7)]
    found = engine.records.search(limit=3)
    while page := engine.records.search(limit=3, before=found[-1]["id"]):
        found += page
    assert [call["call_id"] for call in found] == made[::-1]
    assert engine.records.search(before="pruned") == []


async def test_a_search_finds_no_verdict(sqlite_url):
    async def judged(call, proceed):
        verdict = {"finding": "makes sense", "reason": ""}
        engine.observer.add_verdict(Key("weather", None), call, call.current_run(), verdict)
        return await proceed(call)

    async with Engine([weather], sqlite_url, policies=[judged]) as engine:
        session = engine.session("chat")
        await session.respond(said(("weather", OSLO)))
    assert engine.records.trace(session.trace_id)["rounds"][0]["calls"][0]["verdicts"]
    for terms in ({"tool": "weather"}, {"session": "chat"}, {"trace": session.trace_id}):
        assert [each["kind"] for each in engine.records.search(**terms)] == ["call"]


async def test_fix_these_first(durable_url):
    async with Engine([weather], durable_url) as engine:
        await engine.call("weather", {"city": []})
        for days in ["soon"] * 40 + ["later"]:
            await engine.call("weather", {"city": "Oslo", "days": days})
        for _ in range(2):
            await engine.call("wether", OSLO)
    fixes = engine.records.overview()["fix_first"]
    assert [(fix["tool"], fix["field"], fix["count"], len(fix["examples"])) for fix in fixes] == [
        ("weather", "days", 41, 2),
        ("(unknown)", None, 2, 1),
        ("weather", "city", 1, 1),
    ]
    assert json.loads(fixes[0]["examples"][0]["sent"]) == {"city": "Oslo", "days": "later"}
    assert fixes[1]["examples"][0]["name"] == "wether"


async def test_old_records_are_pruned(durable_url, monkeypatch):
    monkeypatch.setattr(tables, "PRUNE_ROWS", 2)
    clock, record = FakeClock(MIDNIGHT), Recording(keep_details=HOUR, keep_counts=3 * DAY)
    kept = []
    async with Engine([weather], durable_url, record=record, clock=clock) as engine:
        for clock.elapsed in (0, 2 * DAY, 5 * DAY):
            await engine.call("weather", {})
            kept.append((len(flushed(engine).search()), calls(engine.records)))
    assert kept == [(1, 1), (1, 2), (1, 2)]


async def test_a_locked_store_fails_no_read_and_loses_no_count(sqlite_url, monkeypatch, caplog):
    monkeypatch.setattr(database, "WAIT_SECONDS", 0.05)
    async with Engine([weather], sqlite_url) as engine:
        with closing(sqlite3.connect(sqlite_url[10:], isolation_level=None)) as other:
            other.execute("BEGIN EXCLUSIVE")
            for _ in range(3):
                assert (await engine.call("weather", OSLO)).ok
                assert calls(flushed(engine)) == 0
    assert (calls(engine.records), len(engine.records.search())) == (3, 3)
    assert caplog.text.count("Records wait in memory") == 1


async def test_nor_does_a_dead_one(postgres_server, postgres_url):
    async with Engine([weather], postgres_url) as engine:
        await engine.call("weather", OSLO)
        engine.observer.flush()
        postgres_server.stop()
        assert (await engine.call("weather", OSLO)).ok
        with pytest.raises(StoreError):
            flushed(engine).report()
        postgres_server.start()
    assert calls(engine.records) == 2


async def test_a_commit_whose_answer_is_lost_counts_once(durable_url, monkeypatch):
    run = SqlStore.run_blocking

    def lose_the_answer(*arguments):
        run(*arguments)
        raise StoreError("The connection was lost.")

    async with Engine([weather], durable_url) as engine:
        await engine.call("weather", OSLO)
        with monkeypatch.context() as patch:
            patch.setattr(SqlStore, "run_blocking", lose_the_answer)
            engine.observer.flush()
        async with Engine([weather], durable_url) as other:  # which folds those rows away
            for _ in range(3):
                await other.call("weather", OSLO)
                other.observer.flush()
    assert calls(engine.records) == engine.records.tool("weather")["calls"] == 4


async def test_details_past_the_recorders_queue_are_counted_as_dropped(sqlite_url, monkeypatch):
    monkeypatch.setattr(recorder, "QUEUED_ROWS", 4)
    async with Engine([weather], sqlite_url) as engine:
        with engine.observer._collecting:
            for _ in range(10):
                await engine.call("weather", {})
    report = engine.records.report()
    assert (report["totals"]["calls"], report["dropped"], len(engine.records.search())) == (
        10,
        6,
        4,
    )


async def test_calls_reach_a_follower_without_a_flush(durable_url):
    async with Engine([weather], durable_url) as engine:
        await engine.call("weather", {"city": "Bergen"})
        news, seen = flushed(engine).follow(), []
        assert next(news) == []
        result = await engine.call("weather", OSLO)
        await until(lambda: seen.extend(next(news)) or seen)
        assert ([call["call_id"] for call in seen], next(news)) == ([result.call_id], [])


def test_reading_never_makes_or_changes_a_store(tmp_path):
    path = tmp_path / "old.db"
    with pytest.raises(DefinitionError, match="no store at"):
        Records(f"sqlite:///{path}")
    with pytest.raises(DefinitionError, match="must be a URL"):
        Records("mysql://x")
    with closing(sqlite3.connect(path)) as old:
        old.executescript((Path(__file__).parents[1] / "store/format_1.sql").read_text())
    before, records = path.read_bytes(), Records(f"sqlite:///{path}")
    assert (records.overview()["tools"], records.search(), records.trace("x")) == ({}, [], None)
    assert path.read_bytes() == before
    path.write_text("Not a database. " * 100)
    with pytest.raises(StoreError, match="not a database"):
        records.report()
