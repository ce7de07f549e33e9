"""What each exporter adds to a call, and how long a scrape takes.

    python benchmarks/exporters.py

Prints JSON, and exits 1 if a target is missed. CPU figures are medians of interleaved samples, and
include every thread and the closing flush. Spans are set beside the same span and measurement made
by hand with the SDK, which is the least that they can cost.
"""

import asyncio
import json
import logging
import math
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON, Sampler
from peerbench.common import SMALL, forecast
from prometheus_client import generate_latest

from toolrail import Engine, tool
from toolrail.observe import Recording
from toolrail.observe.export import Alert, Collector, Influx, JsonLines, OpenTelemetry, outbox

SINK_TARGET = 1.3
SPAN_TARGET = 1.3
SCRAPE_TARGET_MS = 1000
ROUNDS, CALLS, TRACED_CALLS = 7, 10_000, 1500
TOOLS = [tool(forecast, effect="read")]


async def cpu_of(engine: Engine, count: int = CALLS, call: Any = None) -> float:
    call = call or engine.call
    start = time.process_time()
    for _ in range(count):
        await call("forecast", SMALL)
    await engine.aclose()
    return (time.process_time() - start) / count * 1e6


def providers(sampler: Sampler = ALWAYS_ON) -> tuple[TracerProvider, MeterProvider]:
    meters = MeterProvider([InMemoryMetricReader()], shutdown_on_exit=False)
    return TracerProvider(sampler, shutdown_on_exit=False), meters


async def cpu_by_hand() -> float:
    engine, (tracers, meters) = Engine(TOOLS), providers()
    tracer, durations = tracers.get_tracer("hand"), meters.get_meter("hand").create_histogram("d")

    async def call(name: str, arguments: str) -> None:
        labels = {"gen_ai.tool.name": name, "gen_ai.tool.type": "function"}
        more = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.id": "call_1"}
        with tracer.start_as_current_span(f"execute_tool {name}", attributes=labels | more):
            began = time.monotonic()
            await engine.call(name, arguments)
            durations.record(time.monotonic() - began, labels)

    return await cpu_of(engine, TRACED_CALLS, call)


def collected(folder: str | None) -> Engine:
    engine = Engine(TOOLS)
    Collector(engine, folder)
    return engine


async def cpu_figures(folder: str, hanging_url: str) -> dict[str, float]:
    def exporting(*exporters: Any, count: int = CALLS, **options: Any) -> Awaitable[float]:
        return cpu_of(Engine(TOOLS, export=exporters, **options), count)

    lines, everything = (
        JsonLines(Path(folder, "calls.jsonl")),
        Recording(samples_per_minute=math.inf),
    )
    cases: dict[str, Callable[[], Awaitable[float]]] = {
        "nothing": exporting,
        "prometheus": lambda: cpu_of(collected(None)),
        "prometheus_workers": lambda: cpu_of(collected(folder)),
        "json_lines": lambda: exporting(lines),
        "influx": lambda: exporting(Influx(Path(folder, "points"))),
        "influx_hanging": lambda: exporting(Influx(hanging_url)),
        "alert": lambda: exporting(Alert("p95_ms", above=1000, to=print)),
        "json_lines_every_call": lambda: exporting(lines, count=TRACED_CALLS, record=everything),
        "otel": lambda: exporting(OpenTelemetry(*providers()), count=TRACED_CALLS),
        "otel_unsampled": lambda: exporting(
            OpenTelemetry(*providers(ALWAYS_OFF)), count=TRACED_CALLS
        ),
        "otel_by_hand": cpu_by_hand,
    }
    samples = [{name: await case() for name, case in cases.items()} for _ in range(ROUNDS)]
    return {name: round(statistics.median(each[name] for each in samples), 2) for name in cases}


async def scrape_ms(tools: int, folder: str | None) -> float:
    engine = Engine([tool(forecast, name=f"tool_{n}", effect="read") for n in range(tools)])
    collector, times = Collector(engine, folder), []
    for _ in range(5):
        for name in engine.tools:
            await engine.call(name, SMALL)
        start = time.process_time()
        page = generate_latest(collector)
        times.append(time.process_time() - start)
    assert page.count(b"\ntoolrail_calls_total{") == tools
    await engine.aclose()
    return round(statistics.median(times) * 1000, 1)


async def main() -> int:
    logging.disable(logging.WARNING)
    outbox.FLUSH_SECONDS = 0.2  # the wait for the hanging server takes no CPU
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as silent:
        cpu = await cpu_figures(folder, f"http://127.0.0.1:{silent.getsockname()[1]}/write?db=x")
    scrapes = {}
    for tools in (20, 1000):
        scrapes[f"{tools}_tools"] = await scrape_ms(tools, None)
        with tempfile.TemporaryDirectory() as folder:
            scrapes[f"{tools}_tools_workers"] = await scrape_ms(tools, folder)
    sinks = ("prometheus", "prometheus_workers", "json_lines", "influx", "influx_hanging", "alert")
    ratios = {name: round(cpu[name] / cpu["nothing"], 2) for name in sinks}
    spans = round(cpu["otel"] / cpu["otel_by_hand"], 2)
    figures = {"cpu_us": cpu, "over_nothing": ratios, "otel_over_by_hand": spans}
    print(json.dumps(figures | {"scrape_ms": scrapes}, indent=2))
    return int(
        max(ratios.values()) > SINK_TARGET
        or spans > SPAN_TARGET
        or max(scrapes.values()) > SCRAPE_TARGET_MS
    )


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
