"""Four processes on one Redis, and what sharing costs in round trips and commits.

    python benchmarks/replicas.py

Starts its own Redis and PostgreSQL on loopback. Prints JSON, and exits 1 if a target is missed.
"""

import asyncio
import json
import multiprocessing
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.postgres import PostgresServer
from tests.redis_server import RedisServer
from toolrail import Caller, Engine, Result, ToolError, tool
from toolrail.policies import Breaker, Budget, Cache, Concurrency, Cost, RateLimit, Retry
from toolrail.testing import ScriptedTurn

PROCESSES = 4
CALLS = 1000
WRITES = 1000
ROUND_TRIPS = COMMITS = COMMITS_OF_A_TURN = 2
EXPECTED = {
    "limited": {"runs": 100, "ok": 100, "rate_limited": 900},
    "paid": {"runs": 100, "ok": 100, "over_budget": 900},
    "broken": {"runs": 3, "unavailable": 1000},
    "cached": {"runs": 1, "ok": 1000},
    "narrow": {"runs": 1000, "ok": 1000, "most_at_once": 8},
}


def race(url: str) -> dict[str, dict[str, int]]:
    """Forked from an engine that is in use, the processes make each tool's calls all at once."""
    fork = multiprocessing.get_context("fork")
    counts, lock = fork.RawArray("i", len(EXPECTED) + 2), fork.Lock()
    start, answers = fork.Barrier(PROCESSES), fork.SimpleQueue()

    def counted(name: str, *policies: object) -> Any:
        async def run() -> None:
            with lock:
                counts[list(EXPECTED).index(name)] += 1
                counts[-2] += name == "narrow"
                counts[-1] = max(counts[-1], counts[-2])
            await asyncio.sleep(0.005)
            with lock:
                counts[-2] -= name == "narrow"
            if name == "broken":
                raise ToolError("The service is down.", retryable=True)

        return tool(run, name=name, effect="read", policies=[Retry(attempts=1), *policies])

    tools = [
        counted("limited", RateLimit(100, per=600)),
        counted("paid", Cost(0.1), Budget(caller=10)),
        counted("broken", Breaker(failures=3, reset=600)),
        counted("cached", Cache(600)),
        counted("narrow", Concurrency(8)),
    ]
    engine = Engine(tools, redis=url)

    async def calls(name: str, count: int) -> Counter[str]:
        results = await asyncio.gather(*(engine.call(name) for _ in range(count)))
        return Counter(result.error.code if result.error else "ok" for result in results)

    def replica() -> None:
        for name in EXPECTED:
            start.wait(60)
            answers.put((name, asyncio.run(calls(name, CALLS // PROCESSES))))

    asyncio.run(calls("broken", 3))
    children = [fork.Process(target=replica) for _ in range(PROCESSES)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    found = {name: Counter(runs=runs) for name, runs in zip(EXPECTED, counts, strict=False)}
    found["narrow"]["most_at_once"] = counts[-1]
    while not answers.empty():
        name, codes = answers.get()
        found[name] += codes
    engine.close()
    return {name: dict(each) for name, each in found.items()}


async def reads(server: RedisServer) -> dict[str, dict[str, float]]:
    """Round trips are the scripts that the server has run, which is all that an engine sends."""

    @tool(effect="read", policies=[RateLimit(10**6), Breaker(), Cache(600)])
    async def read(n: int) -> int:
        return n

    @tool(effect="read")
    async def plain(n: int) -> int:
        return n

    def scripts() -> int:
        with server.client() as client:
            return int(client.info("commandstats")["cmdstat_evalsha"]["calls"])

    def server_seconds() -> float:
        with server.client() as client:
            used = client.info("cpu")
        return float(used["used_cpu_sys"] + used["used_cpu_user"])

    async def work(name: str, numbers: range) -> None:
        for n in numbers:
            assert (await engine.call(name, {"n": n})).value == n

    found = {}
    for in_flight in (1, 100):
        async with Engine([read, plain], redis=server.fresh_url()) as engine:
            await engine.call("read", {"n": -1})
            for case, name in (("miss", "read"), ("hit", "read"), ("default_breaker", "plain")):
                before = (scripts(), server_seconds(), time.process_time(), time.perf_counter())
                shares = (range(first, 3 * CALLS, in_flight) for first in range(in_flight))
                await asyncio.gather(*(work(name, numbers) for numbers in shares))
                cpu, wall = time.process_time() - before[2], time.perf_counter() - before[3]
                found[f"{case}, {in_flight} in flight"] = {
                    "round_trips": round((scripts() - before[0]) / (3 * CALLS), 2),
                    "cpu_us": round(cpu / (3 * CALLS) * 1e6),
                    "redis_cpu_us": round((server_seconds() - before[1]) / (3 * CALLS) * 1e6),
                    "calls_a_second": round(3 * CALLS / wall),
                }
    return found


async def writes(url: str) -> dict[str, dict[str, float]]:
    """Commits are the transactions that changed something, by the server's transaction ids.

    A turn's own two are shared out among its writes, and are not part of the target.
    """
    import psycopg

    @tool(effect="write")
    async def pay(n: int) -> int:
        return n

    async def turn(n: int, size: int) -> Result:
        response = ScriptedTurn(*(("pay", {"n": n + step}) for step in range(size))).body()
        return (await engine.session(f"chat-{size}").respond(response)).results[-1]

    doors: dict[str, tuple[int, Callable[[int], Awaitable[Result]]]] = {
        "call": (1, lambda n: engine.call("pay", {"n": n})),
        "call_with_key": (1, lambda n: engine.call("pay", {"n": n}, Caller(f"u{n}"), key="k")),
        "turn_of_1": (1, lambda n: turn(n, 1)),
        "turn_of_10": (10, lambda n: turn(n, 10)),
    }
    found = {}
    with psycopg.connect(url, autocommit=True) as connection:

        def next_id() -> int:
            query = "SELECT txid_snapshot_xmax(txid_current_snapshot())"
            return int(connection.execute(query).fetchall()[0][0])

        engine = Engine([pay], url, record=False)  # records go in batches, apart from any write
        for name, (size, write) in doors.items():
            before, began = next_id(), time.perf_counter()
            for n in range(0, WRITES, size):
                assert (await write(n)).ok
            seconds = time.perf_counter() - began
            await engine.aclose()
            found[name] = {
                "commits_a_write": round((next_id() - before) / WRITES, 2),
                "ms_a_write": round(seconds / WRITES * 1000, 2),
            }
    return found


def main() -> None:
    with RedisServer() as redis:
        found: dict[str, Any] = {"four_processes": race(redis.fresh_url())}
        found["reads"] = asyncio.run(reads(redis))
    with PostgresServer() as postgres:
        found["writes"] = asyncio.run(writes(postgres.fresh_url()))
    commits = {door: round(each["commits_a_write"], 1) for door, each in found["writes"].items()}
    found["met"] = {
        "four_processes": found["four_processes"] == EXPECTED,
        "round_trips": all(c["round_trips"] <= ROUND_TRIPS for c in found["reads"].values()),
        # The last delivery has no later commit to ride in, nor has one that a slow disk held up.
        "commits_of_a_write": max(commits["call"], commits["call_with_key"]) <= COMMITS,
        "commits_of_a_turn_of_one": commits["turn_of_1"] <= COMMITS + COMMITS_OF_A_TURN,
    }
    print(json.dumps(found, indent=2))
    sys.exit(not all(found["met"].values()))


if __name__ == "__main__":
    main()
