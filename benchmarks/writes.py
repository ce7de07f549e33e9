"""What the ledger costs: CPU in memory against a read, and durable writes a second.

    python benchmarks/writes.py

Prints JSON, and exits 1 if a target is missed. The SQLite file goes in the temporary folder, so
point TMPDIR at the disk that matters.
"""

import asyncio
import gc
import itertools
import json
import os
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from typing import Any
from unittest.mock import patch

from payments.stores import durable_stores

from toolrail import Engine, Result, tool
from toolrail.store.sql.sqlite import Sqlite
from toolrail.testing import ScriptedTurn

IN_FLIGHT = (1, 100, 10_000)
CALLS = 1500
"""The fewest calls in one sample. Each figure is the best of its samples."""
DOORS = ("call", "call_with_key", "respond_one_session", "respond_many_sessions")
SESSIONS = 64
DURABLE_SECONDS = 1.5
SLOW_SYNC_SECONDS = 0.001
CPU_TARGET = 2.5
GROUPING_TARGET = 5.0


class Crowd:
    """Holds each call inside the tool until `size` of them are in flight."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.runs = 0
        self._waiting: list[asyncio.Future[None]] = []

    async def join(self) -> None:
        self.runs += 1
        waiter = asyncio.get_running_loop().create_future()
        self._waiting.append(waiter)
        if len(self._waiting) == self.size:
            while self._waiting:
                self._waiting.pop().set_result(None)
        await waiter


def caller(engine: Engine, door: str, number: int, order: int) -> Callable[[], Awaitable[Result]]:
    """One call, with all that is not the engine's work done beforehand."""
    arguments = json.dumps({"order": f"order-{order}", "amount": 10})
    if door.startswith("call"):
        key = f"key-{number}" if door == "call_with_key" else None
        return lambda: engine.call("pay", arguments, key=key)
    session = engine.session("chat" if door == "respond_one_session" else str(number))
    response = ScriptedTurn(("pay", arguments)).body()

    async def respond() -> Result:
        return (await session.respond(response)).results[0]

    return respond


async def cpu_per_call(effect: str, door: str, identical: bool, in_flight: int) -> float:
    # One session's turns write one after another, so no crowd could gather. Identical ones merge.
    in_line = effect == "write" and door == "respond_one_session"
    merged = in_line and identical
    crowd = Crowd(1 if in_line else in_flight)

    @tool(effect=effect)
    async def pay(order: str, amount: int) -> int:
        await crowd.join()
        return amount

    async with Engine([pay]) as engine:
        count = max(CALLS, in_flight)
        calls = [caller(engine, door, n, 0 if identical else n) for n in range(count)]

        async def work(share: list[Callable[[], Awaitable[Result]]]) -> None:
            for call in share:
                result = await call()
                assert result.ok, result

        gc.collect()
        start = time.process_time()
        await asyncio.gather(*(work(calls[n::in_flight]) for n in range(in_flight)))
        spent = time.process_time() - start
    assert merged or crowd.runs == count
    return spent / count * 1e6


async def in_memory() -> dict[str, Any]:
    found: dict[str, Any] = {}
    for door, in_flight in itertools.product(DOORS, IN_FLIGHT):
        cases = {
            "read": ("read", False),
            "distinct": ("write", False),
            "identical": ("write", True),
        }
        samples: dict[str, list[float]] = {name: [] for name in cases}
        for _ in range(3 if in_flight < CALLS else 1):
            for name, (effect, identical) in cases.items():
                samples[name].append(await cpu_per_call(effect, door, identical, in_flight))
        best = {name: min(times) for name, times in samples.items()}
        found.setdefault(door, {})[in_flight] = {
            **{f"{name}_us": round(value, 1) for name, value in best.items()},
            "ratio": round(max(best["distinct"], best["identical"]) / best["read"], 2),
        }
    return found


async def writes_per_second(url: str) -> int:
    @tool(effect="write")
    async def pay(order: int) -> int:
        return order

    response = ScriptedTurn(("pay", {"order": 1})).body()
    async with Engine([pay], url) as engine:

        async def converse(seconds: float) -> int:
            session, end, made = engine.session(), time.perf_counter() + seconds, 0
            while time.perf_counter() < end:
                turn = await session.respond(response, turn_id=str(made))
                assert turn.results[0].ok, turn.results
                made += 1
            return made

        await asyncio.gather(*(converse(0.01) for _ in range(SESSIONS)))
        start = time.perf_counter()
        made = await asyncio.gather(*(converse(DURABLE_SECONDS) for _ in range(SESSIONS)))
        return round(sum(made) / (time.perf_counter() - start))


def sync_milliseconds() -> float:
    """Grouping saves syncs, so it is worth little where they are cheap."""
    with tempfile.TemporaryFile(buffering=0) as file:
        start = time.perf_counter()
        for _ in range(50):
            file.write(bytes(4096))
            os.fsync(file.fileno())
        return round((time.perf_counter() - start) / 50 * 1000, 3)


def grouping(url: str) -> dict[str, Any]:
    grouped = asyncio.run(writes_per_second(f"{url}-grouped"))
    with patch.object(Sqlite, "group_size", 1):
        alone = asyncio.run(writes_per_second(f"{url}-alone"))
    return {"grouped": grouped, "ungrouped": alone, "gain": round(grouped / alone, 2)}


def durable() -> dict[str, Any]:
    commit = Sqlite.commit

    def commit_slowly(database: Sqlite, jobs: list[Any]) -> None:
        commit(database, jobs)
        if any(job.synced for job in jobs):
            time.sleep(SLOW_SYNC_SECONDS)

    with durable_stores() as urls:
        sqlite = urls.pop("sqlite")
        found = {"fsync_ms": sync_milliseconds(), "sqlite": grouping(sqlite)}
        with patch.object(Sqlite, "commit", commit_slowly):
            found["sqlite_with_simulated_1ms_sync"] = grouping(f"{sqlite}-slow")
        return found | {name: asyncio.run(writes_per_second(url)) for name, url in urls.items()}


def main() -> None:
    found = {"memory": asyncio.run(in_memory()), "durable": durable()}
    worst = max(case["ratio"] for door in found["memory"].values() for case in door.values())
    found["met"] = {
        "write_near_read": worst <= CPU_TARGET,
        "grouping": found["durable"]["sqlite"]["gain"] >= GROUPING_TARGET,
    }
    print(json.dumps(found, indent=2))
    sys.exit(not all(found["met"].values()))


if __name__ == "__main__":
    main()
