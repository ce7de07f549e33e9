import json
import os
import stat
import subprocess
import sys
import threading

import pytest

from tests.loopback import Reply
from tests.observe.export import desk
from tests.observe.export.servers import influx
from tests.observe.watching import weather
from tests.support import said, until
from toolrail import DefinitionError, Engine
from toolrail.observe.export import Influx, JsonLines, outbox
from toolrail.testing import FakeClock

OSLO = ("weather", {"city": "Oslo"})


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(outbox, "STEP_SECONDS", 0.01)
    monkeypatch.setattr(outbox, "FLUSH_SECONDS", 60)


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


async def end_a_period(engine, clock):
    engine.observer.totals()
    await clock.advance(10)


async def test_influxdb_adds_up_the_points_of_engines_that_write_at_one_instant(tmp_path):
    async with influx(tmp_path) as (url, query):
        clock, sink = FakeClock(1_600_000_000), Influx(url)
        for _ in range(2):
            async with Engine(desk.TOOLS, export=[sink], clock=clock) as engine:
                await desk.use(engine)
                engine.observer.flush()
                await engine.call(*OSLO)
            assert desk.dropped(engine) == 0
        calls = await query("SELECT sum(value) FROM toolrail_calls GROUP BY tool", "tool")
        assert calls == {(name,): 2 * n for name, n in (desk.CALLS | {"weather": 6}).items()}
        fields = (
            "SELECT sum(value) FROM toolrail_invalid_arguments WHERE version = '1.2.0' GROUP BY *"
        )
        assert await query(fields, "field") == {('a b,c=d"e%5C%0Af é%5C',): 2}
        assert await query("SELECT max(value) FROM toolrail_breaker_state") == {(): 2}
        assert await query("SELECT sum(count) FROM toolrail_call_duration_seconds") == {(): 26}


async def test_json_lines_hold_redacted_records_and_exact_counts(tmp_path):
    path, points = tmp_path / "calls.jsonl", tmp_path / "points"
    async with Engine(desk.TOOLS, export=[JsonLines(path), Influx(points)]) as engine:
        await desk.use(engine)
        await engine.session("odd\ud800").respond(said(("weather", {"city": "a\u2028b\n"})))
    lines = lines_of(path)
    [counts] = [line for line in lines if line["kind"] == "counts"]
    calls = {name: tool["calls"] for name, tool in counts["tools"].items()}
    assert calls == desk.CALLS | {"weather": 6}
    assert counts["tools"]["stock"]["breaker"] == "open"
    records = [line for line in lines if line["kind"] == "call"]
    assert len(records) == 13
    assert [
        r["error"]["message"].count("[redacted]") for r in records if r["tool"] == "balance"
    ] == [1]
    assert desk.PIN not in path.read_text() + points.read_text()
    assert desk.INVENTED not in json.dumps(counts) + points.read_text()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


async def test_counts_come_each_period_and_follow_a_rotation(tmp_path):
    path, clock = tmp_path / "calls.jsonl", FakeClock()
    async with Engine(desk.TOOLS, export=[JsonLines(path)], clock=clock) as engine:
        for count in (2, 1):
            for _ in range(count):
                await engine.call("stock")
            await end_a_period(engine, clock)
            await until(lambda: path.exists() and b'"counts"' in path.read_bytes())
            stock = lines_of(path.rename(tmp_path / "old"))[-1]["tools"]["stock"]
            assert (stock["calls"], stock["breaker"]) == (count, "open")


FORKING = """
import multiprocessing
from toolrail import Engine, tool
from toolrail.observe.export import JsonLines

engine = Engine([tool(lambda: 1, name="one", effect="pure")], export=[JsonLines("calls.jsonl")])

def work():
    for _ in range(100):
        engine.call_sync("one")

work()
engine.observer.totals()
children = [multiprocessing.get_context("fork").Process(target=work) for _ in range(2)]
[child.start() for child in children]
[child.join() for child in children]
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_processes_that_never_close_share_a_file(tmp_path):
    subprocess.run([sys.executable, "-c", FORKING], cwd=tmp_path, check=True, timeout=100)
    counts = [line for line in lines_of(tmp_path / "calls.jsonl") if line["kind"] == "counts"]
    assert sum(line["totals"]["calls"] for line in counts) == 300


async def test_an_outage_is_waited_out_and_no_secret_is_logged(server, caplog):
    caplog.set_level("DEBUG")
    server.answer(Reply(status=503), Reply(status=204))
    clock, sink = FakeClock(), Influx(f"{server.url}/write?db=x&p=s3cret", token="t0ken\n")
    async with Engine([weather], export=[sink], clock=clock) as engine:
        await engine.call(*OSLO)
        await end_a_period(engine, clock)
        await until(lambda: "wait in memory: HTTP 503" in caplog.text)
        await clock.advance(outbox.RETRY_SECONDS)
        await until(lambda: len(server.requests) == 2)
    first, second = server.requests[:2]
    assert first.body == second.body
    assert b"toolrail_calls,tool=weather value=1.0 18" in first.body
    assert first.headers["authorization"] == "Token t0ken"
    assert desk.dropped(engine) == 0
    assert "s3cret" not in caplog.text
    assert "t0ken" not in caplog.text


async def test_refused_points_are_counted_and_not_sent_again(server, caplog):
    server.answer(Reply(status=400))
    url = server.url.replace("://", "://ann:pw@")
    async with Engine([weather], export=[Influx(f"{url}/write?db=x")]) as engine:
        await engine.call(*OSLO)
    points = b"".join(request.body for request in server.requests).splitlines()
    assert server.requests[0].headers["authorization"] == "Basic YW5uOnB3"
    assert desk.dropped(engine) == len(points) == len(set(points))
    assert "dropped: HTTP 400" in caplog.text


async def test_what_a_dead_server_never_got_is_counted_at_the_close(refusing_url):
    async with Engine([weather], export=[Influx(f"{refusing_url}/write?db=x")]) as engine:
        assert (await engine.call(*OSLO)).ok
    assert desk.dropped(engine) >= 4


async def test_a_hanging_server_holds_up_no_call_and_the_queue_is_bounded(server, monkeypatch):
    monkeypatch.setattr(outbox, "QUEUED_LINES", 20)
    monkeypatch.setattr(outbox, "FLUSH_SECONDS", 0.01)
    let_go, clock = threading.Event(), FakeClock()
    server.answer(lambda _: let_go.wait(60) and Reply(status=204))
    try:
        async with Engine(
            [weather], export=[Influx(f"{server.url}/write?db=x")], clock=clock
        ) as engine:
            for _ in range(10):
                assert (await engine.call(*OSLO)).ok
                engine.observer.flush()
                await until(lambda: server.requests)
            before = desk.dropped(engine)
            assert before >= 20
        assert desk.dropped(engine) >= before + 20
        assert len(server.requests) == 1
    finally:
        let_go.set()


@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (lambda: Influx("http://localhost:8086"), "whole write URL"),
        (lambda: Influx("udp://localhost/?db=x"), "http://"),
        (lambda: Influx("http://localhost/write?db=x&precision=s"), "nanoseconds"),
        (lambda: Influx("http://localhost/write?db=x", token="a\nb"), "no header"),
        (lambda: JsonLines("no/such/folder/calls.jsonl"), "folder that exists"),
        (lambda: JsonLines("calls.jsonl", every=0), "above zero"),
        (lambda: Engine([], export=JsonLines("calls.jsonl")), "list of exporters"),
        (lambda: Engine([], export=[JsonLines]), "list of exporters"),
    ],
)
def test_a_wrong_setting_names_the_fix(make, advice):
    with pytest.raises(DefinitionError, match=advice):
        make()
