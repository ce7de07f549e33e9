import asyncio
import os
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from tests.gateway.support import (
    bearer,
    client_for,
    command,
    make_key,
    operator_key,
    serving,
)
from tests.observe.export import desk
from tests.observe.export.servers import eventually, program, prometheus
from tests.observe.watching import answer, weather
from tests.support import said, until
from toolrail import DefinitionError, Engine, tool
from toolrail.core.errors import StoreError
from toolrail.engine.succession import successor
from toolrail.observe.export import Collector, workers
from toolrail.testing import FakeClock


def registered(engine, folder=None):
    registry = CollectorRegistry()
    registry.register(Collector(engine, folder))
    return registry


def calls_in(page):
    samples = (s for family in text_string_to_metric_families(page) for s in family.samples)
    return {s.labels["tool"]: s.value for s in samples if s.name == "toolrail_calls_total"}


async def test_prometheus_scrapes_the_gateway_with_a_key_of_its_own(tmp_path):
    async with serving(desk.TOOLS) as client:
        await desk.use(client.engine)
        key = await make_key(client.engine, "scraper", "toolrail:metrics")
        token = key["Authorization"].removeprefix("Bearer ")
        async with prometheus(tmp_path, f"127.0.0.1:{client.port}", token) as query:
            calls = await eventually(lambda: query("toolrail_calls_total", "tool"))
            assert calls == {(name,): count for name, count in desk.CALLS.items()}
            assert await query('toolrail_errors_total{tool="stock"}', "code") == {
                ("failed",): 2,
                ("unavailable",): 1,
            }
            fields = await query("toolrail_invalid_arguments_total", "version", "field")
            assert fields == {(None, "days"): 1, (None, "(other)"): 1, ("1.2.0", desk.ODD_FIELD): 1}
            assert await query("toolrail_breaker_state > 0", "tool") == {("stock",): 2}
            median = (
                'histogram_quantile(0.5, toolrail_call_duration_seconds_bucket{tool="weather"})'
            )
            assert 0 < (await query(median))[()] < 10


async def test_the_page_passes_promtool_and_holds_nothing_secret_or_invented():
    engine = Engine(desk.TOOLS)
    registry = registered(engine)
    await desk.use(engine)
    page = generate_latest(registry)
    checked = subprocess.run(
        [program("promtool"), "check", "metrics"], input=page, capture_output=True
    )
    assert (checked.returncode, checked.stderr) == (0, b"")
    assert calls_in(page.decode()) == desk.CALLS
    assert not [word for word in (desk.PIN, desk.INVENTED, "Oslo") if word in page.decode()]


async def test_histograms_of_calls_and_rounds():
    clock = FakeClock()

    @tool(effect="read", timeout=1000)
    async def wait(seconds: float):
        await clock.sleep(seconds)

    engine = Engine([wait], clock=clock)
    value, session = registered(engine).get_sample_value, engine.session()
    for seconds in (0.02, 0.2, 0.2, 400):
        await clock.run(session.respond(said(("wait", {"seconds": seconds}))))
    await session.respond(answer("Done."))
    name, labels = "toolrail_call_duration_seconds", {"tool": "wait"}
    within = [
        value(f"{name}_bucket", labels | {"le": le})
        for le in ("0.01", "0.025", "0.25", "300.0", "+Inf")
    ]
    assert within == [0, 1, 3, 3, 4]
    assert value(f"{name}_sum", labels) == pytest.approx(400.42)
    assert [value("toolrail_run_rounds_bucket", {"le": le}) for le in ("4.0", "6.0")] == [0, 1]
    assert value("toolrail_runs_total", {"outcome": "answered"}) == 1


async def test_who_may_read_the_metrics():
    async with serving([weather]) as client:
        engine = client.engine
        scraper = await make_key(engine, "scraper", "toolrail:metrics")
        both = await make_key(engine, "both", "toolrail:metrics", "money")
        asking = [client.headers, scraper, both, await operator_key(engine)]
        asking += [await make_key(engine, "plain", "money"), bearer("wrong")]
        statuses = [(await client.get("/metrics", headers=each)).status_code for each in asking]
        assert statuses == [200, 200, 200, 200, 403, 401]
        for path in ("/v1/tools/weather", "/mcp", "/v1/ledger/recover"):
            assert (
                await client.post(path, json={"city": "Oslo"}, headers=scraper)
            ).status_code == 403
        assert (
            await client.post("/v1/tools/weather", json={"city": "Oslo"}, headers=both)
        ).is_success


async def test_the_counts_outlast_a_reload_and_can_be_turned_off():
    async with serving([weather]) as client:
        for _ in range(2):
            await client.post("/v1/tools/weather", json={"city": "Oslo"})
            client.gateway._served.engine = successor(client.gateway.engine, [weather])
        assert calls_in((await client.get("/metrics")).text) == {"weather": 2}
    async with serving([weather], metrics=False) as client:
        assert (await client.get("/metrics")).status_code == 404
        assert not client.engine._runtime.events.watched


async def test_a_shared_folder_counts_each_call_once_though_it_is_locked(tmp_path, monkeypatch):
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path))
    monkeypatch.setattr(workers, "LOCKED_SECONDS", 0.01)
    async with Engine([weather]) as first, Engine([weather]) as second:
        pages = [registered(first), registered(first), registered(second)]
        generate_latest(pages[0])
        with closing(sqlite3.connect(tmp_path / workers.FILE)) as other:
            other.execute("BEGIN EXCLUSIVE")
            for engine in (first, second):
                assert (await engine.call("weather", {"city": "Oslo"})).ok
            with pytest.raises(StoreError, match="locked"):
                generate_latest(pages[0])
        monkeypatch.setattr(workers, "LOCKED_SECONDS", 30)
    assert [calls_in(generate_latest(page).decode()) for page in pages] == [{"weather": 2}] * 3
    with pytest.raises(DefinitionError, match="Make it first"):
        Collector(first, tmp_path / "missing")


PID = '''
import os
from toolrail import tool

@tool(effect="read")
async def pid() -> int:
    """Which worker this is."""
    return os.getpid()
'''


async def test_every_worker_shows_the_sum_also_after_one_has_died(tmp_path):
    (tmp_path / "tools.py").write_text(PID)
    with command(tmp_path, "tools.py", "--workers", "2") as serve:
        url, made, shown = await serve.url(), [], []

        async def ask(method, path):
            async with client_for(url) as client:  # a new connection, so any worker may answer
                return await client.request(method, path)

        async def both_have_been_called():
            replies = await asyncio.gather(*(ask("POST", "/v1/tools/pid") for _ in range(4)))
            made.extend(reply.json()["value"] for reply in replies)
            await shows_all()
            return len(set(made)) == 2

        async def shows_all():
            shown.append(calls_in((await ask("GET", "/metrics")).text).get("pid", 0))
            return shown[-1] == len(made)

        await eventually(both_have_been_called)
        await eventually(shows_all)
        await until(lambda: serve.logged("workers started"))  # an earlier death would stop them all
        os.kill(made[0], signal.SIGKILL)
        await eventually(lambda: asyncio.to_thread(has_ended, made[0]))
        assert [await shows_all() for _ in range(5)] == [True] * 5
        assert shown == sorted(shown)
        serve.process.terminate()
        await serve.ended()


def has_ended(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False
