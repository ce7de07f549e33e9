"""What recording costs a call and a write, and how fast a million recorded calls are read.

    python benchmarks/records.py [--all-details] [--store URL] [--keep PATH]

Prints JSON, and exits 1 if a target is missed. CPU figures are medians of interleaved samples, and
include every thread and the closing flush. `--all-details` gives each of the million a record of
its own, as if all had been writes; it takes some minutes.
"""

import argparse
import asyncio
import json
import logging
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from peerbench.common import SMALL, forecast

from toolrail import Caller, Engine, ToolError, tool
from toolrail.core.clock import Clock
from toolrail.observe import Recording, Records
from toolrail.testing import ScriptedTurn

CPU_TARGET = 1.3
QUERY_TARGET_MS = 300
ROUNDS = 7
CALLS, TOOLS, DAYS, PERIODS = 1_000_000, 50, 29, 200
DAY = 86_400


async def cpu_of_calls(store: str | None, count: int) -> float:
    engine = Engine([tool(forecast, effect="read")], store)
    start = time.process_time()
    for _ in range(count):
        await engine.call("forecast", SMALL)
    await engine.aclose()
    spent = time.process_time() - start
    assert store is None or engine.records.report()["tools"]["forecast"]["ok"] == count
    return spent / count


async def cpu_of_turns(store: str | None, count: int) -> float:
    body = ScriptedTurn(("forecast", SMALL)).body("openai-chat")
    answer = ScriptedTurn(text="It is 21 degrees.").body("openai-chat")
    engine = Engine([tool(forecast, effect="read")], store)
    start = time.process_time()
    for _ in range(count):
        session = engine.session()
        await session.respond(body)
        await session.respond(answer)
    await engine.aclose()
    return (time.process_time() - start) / count


async def cpu(folder: Path, measure: Any, count: int) -> dict[str, float]:
    pairs = [
        (await measure(None, count), await measure(f"sqlite:///{folder}/{count}-{n}.db", count))
        for n in range(ROUNDS)
    ]
    return {
        "plain_us": round(statistics.median(plain for plain, _ in pairs) * 1e6, 2),
        "recorded_us": round(statistics.median(recorded for _, recorded in pairs) * 1e6, 2),
        "ratio": round(statistics.median(recorded / plain for plain, recorded in pairs), 3),
    }


async def writes_beside_failures(store: str, record: bool) -> dict[str, float]:
    """Each write is followed by five failed reads, whose details all go to the same file."""

    async def pay(order: int) -> int:
        return order

    tools = [tool(pay, effect="write"), tool(forecast, effect="read")]
    taken = []
    async with Engine(tools, store, record=record) as engine:
        for order in range(2000):
            start = time.perf_counter()
            assert (await engine.call("pay", {"order": order})).ok
            taken.append((time.perf_counter() - start) * 1000)
            for _ in range(5):
                await engine.call("forecast", "{}")
    cuts = statistics.quantiles(taken, n=100)
    return {"p50_ms": round(cuts[49], 2), "p99_ms": round(cuts[98], 2)}


class Calendar(Clock):
    """It starts in the past, and each call moves it on by the time that the call stands for."""

    shares_timers = False

    def __init__(self) -> None:
        self.day, self.elapsed = time.time() - DAYS * DAY, 0.0
        self.now, self.monotonic = lambda: self.day, lambda: self.elapsed


async def fill(store: str, all_details: bool) -> None:
    clock, chance = Calendar(), random.Random(1)

    async def look_up(city: str, days: int = 1) -> dict[str, Any]:
        clock.elapsed += min(chance.lognormvariate(-3.5, 1), 9)
        if chance.random() < 0.01:
            raise ToolError("No such city.")
        return {"city": city, "degrees": 21.5}

    names = [f"tool_{n}" for n in range(TOOLS)]
    tools = [tool(look_up, name=name, effect="read") for name in names]
    samples = float("inf") if all_details else 1
    record = Recording(samples_per_minute=samples, keep_details=30 * DAY)
    async with Engine(tools, store, record=record, clock=clock) as engine:
        for period in range(PERIODS):
            # Half of the periods fall on the last day, as that is read by the minute and the hour.
            recent = period >= PERIODS // 2
            clock.day += (DAY if recent else (DAYS - 1) * DAY) / (PERIODS // 2)
            caller = Caller(f"user-{period % 10}")
            session = engine.session(f"chat-{period}", caller)
            with session.trace("How warm is it?"):
                turn = ScriptedTurn(
                    *[(name, {"city": "Oslo"}) for name in names[:9]], (names[0], {})
                )
                await session.respond(turn.body("openai-chat"))
                await session.respond(ScriptedTurn(text="21.5 degrees.").body("openai-chat"))
            for n in range(CALLS // PERIODS - 10):
                days = '"soon"' if chance.random() < 0.02 else n % 7
                arguments = f'{{"city": "city {n % 41}", "days": {days}}}'
                await engine.call(names[n % TOOLS], arguments, caller if all_details else None)
            engine.observer.flush()


def queries(store: str) -> dict[str, float]:
    records, now = Records(store), time.time()
    assert records.report()["totals"]["calls"] == CALLS
    trace = records.runs(limit=1)[0]["trace_id"]
    asked: dict[str, Callable[[], object]] = {
        "report": records.report,
        "overview": records.overview,
        "overview, 6 hours": lambda: records.overview(now - DAY / 4),
        "overview, a day": lambda: records.overview(now - DAY),
        "overview, 28 days": lambda: records.overview(now - 28 * DAY),
        "tool": lambda: records.tool("tool_7"),
        "trace": lambda: records.trace(trace),
        "runs": records.runs,
        "runs of a caller": lambda: records.runs(caller="user-3"),
        "search": records.search,
        "search, session": lambda: records.search(session="chat-3"),
        "search, errors": lambda: records.search(code="error"),
        "search, successes": lambda: records.search(code="ok", until=now - 9 * DAY),
        "search, tool and code": lambda: records.search(tool="tool_7", code="failed"),
        "search, no match": lambda: records.search(caller="user-3", tool="tool_7", code="denied"),
    }
    timings = {}
    for name, ask in asked.items():
        taken = []
        for _ in range(3):
            start = time.perf_counter()
            answer = ask()
            json.dumps(answer)
            taken.append((time.perf_counter() - start) * 1000)
        assert bool(answer) != name.endswith("no match"), name
        timings[name] = round(statistics.median(taken), 1)
    return timings


async def main(folder: Path, options: argparse.Namespace) -> int:
    figures: dict[str, Any] = {
        "call": await cpu(folder, cpu_of_calls, 30_000),
        "run_of_two_turns": await cpu(folder, cpu_of_turns, 1000),
        "write": {
            name: await writes_beside_failures(f"sqlite:///{folder}/{name}.db", name == "recorded")
            for name in ("plain", "recorded")
        },
    }
    store = options.store or f"sqlite:///{options.keep or folder / 'million.db'}"
    await fill(store, options.all_details)
    figures["query_ms"] = queries(store)
    print(json.dumps(figures, indent=1))
    return int(
        figures["call"]["ratio"] > CPU_TARGET or max(figures["query_ms"].values()) > QUERY_TARGET_MS
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all-details", action="store_true")
    parser.add_argument("--store", help="An empty store for the million. The default is SQLite.")
    parser.add_argument("--keep", type=Path, help="A new SQLite file to leave the million in.")
    logging.disable()
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(asyncio.run(main(Path(temporary), parser.parse_args())))
