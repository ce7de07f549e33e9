"""What a call to a worker costs, and how CPU-bound tools scale from one worker to two.

    python benchmarks/workers.py

Starts its own Temporal and PostgreSQL on loopback, and needs two idle cores. Prints JSON, and
exits 1 if the target is missed. This file is also what the workers serve.
"""

import asyncio
import json
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from toolrail import Engine, tool

TARGET = 1.7
CALL_SECONDS = 0.4
CALLS_A_WORKER = 12
SAMPLES = 3
SMALL_CALLS = 300


@tool(effect="pure", run="temporal", timeout=120)
def crunch(steps: int) -> int:
    """Holds the GIL throughout."""
    total = 0
    for step in range(steps):
        total = (total * 31 + step) % 1_000_003
    return total


@tool(effect="read", run="temporal")
async def read(text: str) -> str:
    return text


@tool(effect="write", run="temporal")
async def write(text: str) -> str:
    return text


TOOLS = [crunch, read, write]


def cpu_seconds(*pids: int) -> float:
    """Of these processes and their children, by Linux's count in hundredths."""
    total = 0
    for pid in pids:
        total += sum(map(int, Path(f"/proc/{pid}/stat").read_text().split(")")[-1].split()[11:15]))
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            total += round(cpu_seconds(int(child)) * 100)
    return total / 100


def postmaster_of(url: str) -> int:
    import psycopg

    with psycopg.connect(url) as connection:
        stat = Path(f"/proc/{connection.info.backend_pid}/stat").read_text()
    return int(stat.split(")")[-1].split()[1])


async def run(engine: Engine, name: str, arguments: Any, count: int, at_once: int) -> list[float]:
    """The seconds that each call took."""
    left, times = iter(range(count)), []

    async def client() -> None:
        for _ in left:
            began = time.perf_counter()
            result = await engine.call(name, arguments)
            assert result.ok, result.content
            times.append(time.perf_counter() - began)

    await asyncio.gather(*(client() for _ in range(at_once)))
    return times


async def scaling(engines: dict[int, Engine]) -> dict[str, float]:
    began = time.process_time()
    crunch(1_000_000)
    arguments = {"steps": int(1_000_000 * CALL_SECONDS / (time.process_time() - began))}
    rates: dict[int, list[float]] = {1: [], 2: []}
    for _ in range(SAMPLES):
        for workers, engine in engines.items():
            await run(engine, "read", {"text": ""}, 4, 4)
            count, began = CALLS_A_WORKER * workers, time.perf_counter()
            await run(engine, "crunch", arguments, count, count)
            rates[workers].append(count / (time.perf_counter() - began))
    one, two = (statistics.median(rates[workers]) for workers in (1, 2))
    return {"one_worker_per_second": one, "two_workers_per_second": two, "ratio": two / one}


async def costs(engine: Engine, name: str, parts: dict[str, int]) -> dict[str, float]:
    alone = await run(engine, name, {"text": "x"}, 40, 1)
    before = {part: cpu_seconds(pid) for part, pid in parts.items()}
    began, own = time.perf_counter(), time.process_time()
    await run(engine, name, {"text": "x"}, SMALL_CALLS, 16)
    used = {part: cpu_seconds(pid) - before[part] for part, pid in parts.items()}
    used["engine"] = time.process_time() - own
    return {
        "per_second": SMALL_CALLS / (time.perf_counter() - began),
        "median_ms_alone": statistics.median(alone) * 1000,
        **{f"{part}_cpu_ms": seconds / SMALL_CALLS * 1000 for part, seconds in used.items()},
    }


async def main() -> dict[str, dict[str, float]]:
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from tests.postgres import PostgresServer
    from tests.programs import Program
    from tests.temporal_server import TemporalServer

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres, temporal = map(stack.enter_context, (PostgresServer(), TemporalServer()))
        store = postgres.fresh_url()

        def crew(workers: int, concurrency: int) -> tuple[Engine, list[Program]]:
            url = temporal.fresh_url()
            command = ["worker", Path(__file__).resolve(), "--store", store, "--temporal", url]
            command += ["--concurrency", concurrency]
            logs = (folder / f"{workers}-{concurrency}-{number}" for number in range(workers))
            programs = [stack.enter_context(Program(command, log)) for log in logs]
            for program in programs:
                program.wait()
            return Engine(TOOLS, store, temporal=url), programs

        engine, (worker,) = crew(1, 64)
        parts = {"worker": worker.process.pid, "temporal": temporal.process.pid}
        parts["postgresql"] = postmaster = postmaster_of(store)
        async with engine, crew(1, 1)[0] as one, crew(2, 1)[0] as two:
            found = {name: await costs(engine, name, parts) for name in ("read", "write")}
            async with Engine(TOOLS, store, temporal="local") as local:
                found["local write"] = await costs(local, "write", {"postgresql": postmaster})
            large = await run(engine, "read", {"text": "x" * 3_000_000}, 5, 1)
            found["3 MB each way"] = {"median_ms": statistics.median(large) * 1000}
            found["scaling"] = await scaling({1: one, 2: two})
    return found


if __name__ == "__main__":
    figures = asyncio.run(main())
    rounded = {name: {k: round(v, 2) for k, v in row.items()} for name, row in figures.items()}
    print(json.dumps(rounded, indent=2))
    sys.exit(figures["scaling"]["ratio"] < TARGET)
