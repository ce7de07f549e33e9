"""Retries, the breaker and adaptive concurrency against a real HTTP service that misbehaves.

    python benchmarks/outages.py

The service runs in another process, on loopback. Prints JSON, and exits 1 if a target is missed.
"""

import asyncio
import json
import logging
import random
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx2

from toolrail import Engine, tool
from toolrail.policies import Breaker, Concurrency, Retry

LATENCY = 0.04
CEILING = 64
TIME_LIMIT = 90

# From the requests in flight and the knee, to the chance of a 503 and the seconds to answer.
SERVICES: dict[str, Callable[[int, int], tuple[float, float]]] = {
    "healthy": lambda load, knee: (0, 0),
    "down": lambda load, knee: (1, 0),
    "flaky": lambda load, knee: (0.127, 0.002),
    "sharp_errors": lambda load, knee: (load > knee, LATENCY),
    "gradual_errors": lambda load, knee: (0.5 * (load / knee - 1), LATENCY),
    "sharp_latency": lambda load, knee: (0, LATENCY * (load if load > knee else 1)),
    "gradual_latency": lambda load, knee: (0, LATENCY * max(1, load / knee) ** 2),
}


async def serve() -> None:
    """Answers /SERVICE/KNEE/RUN. Each run has its own load, and failures come back at once."""
    loads: dict[str, int] = {}
    chance = random.Random(0)

    async def connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                path = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
                _, service, knee, run = path.split("/")
                loads[run] = loads.get(run, 0) + 1
                failure_rate, seconds = SERVICES[service](loads[run], int(knee))
                failed = chance.random() < failure_rate
                if not failed:
                    await asyncio.sleep(seconds * chance.uniform(0.9, 1.1))
                loads[run] -= 1
                status = b"503 Service Unavailable" if failed else b"200 OK"
                writer.write(b"HTTP/1.1 %s\r\nContent-Length: 2\r\n\r\n{}" % status)
        writer.close()

    server = await asyncio.start_server(connection, "127.0.0.1", 0, backlog=2048)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)  # ends when the parent does


class Run:
    """One engine with one HTTP tool, and a count of what it sent."""

    def __init__(self, client: httpx2.AsyncClient, policies: tuple[object, ...]) -> None:
        self.requests = self.errors = 0
        self._path = ""

        @tool(effect="read", policies=policies)
        async def fetch() -> Any:
            """Read from the service."""
            self.requests += 1
            response = await client.get(self._path)
            self.errors += response.is_error
            response.raise_for_status()
            return response.json()

        self.engine = Engine([fetch])

    async def load(self, service: str, calls: int, callers: int, knee: int = 5) -> dict[str, float]:
        self._path = f"/{service}/{knee}/{id(self)}"
        self.requests = self.errors = 0
        remaining = iter(range(calls))

        async def caller() -> int:
            return sum([(await self.engine.call("fetch")).ok for _ in remaining])

        started = time.perf_counter()
        ok = sum(await asyncio.gather(*(caller() for _ in range(callers))))
        return {
            "failed_calls": round(1 - ok / calls, 4),
            "failed_requests": round(self.errors / self.requests, 4),
            "requests_per_call": round(self.requests / calls, 3),
            "ok_per_second": round(ok / (time.perf_counter() - started), 1),
        }


@asynccontextmanager
async def connect(port: int, *policies: object) -> AsyncIterator[Run]:
    client = httpx2.AsyncClient(
        base_url=f"http://127.0.0.1:{port}",
        trust_env=False,
        verify=False,  # there is no TLS here, and loading certificates would stall other runs
        timeout=None,
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=CEILING),
    )
    async with client:
        run = Run(client, policies)
        async with run.engine:
            yield run


async def flaky(port: int, callers: int) -> dict[str, Any]:
    async with connect(port) as run:
        figures = await run.load("flaky", 5000, callers)
    return {"callers": callers, **figures, "met": figures["failed_calls"] < 0.005}


async def outage(port: int, calls: int, callers: int, healthy_before: int) -> dict[str, Any]:
    async with connect(port, Breaker(failures=None)) as run:
        if healthy_before:
            await run.load("healthy", healthy_before, callers)
        ratio = (await run.load("down", calls, callers))["requests_per_call"]
    setting = {"calls": calls, "callers": callers, "healthy_before": healthy_before}
    return {**setting, "requests_per_call": ratio, "met": ratio < 1.3}


async def overload(port: int, service: str, knee: int) -> dict[str, Any]:
    async def measure(calls: int, limit: Concurrency, retry: Retry) -> dict[str, float]:
        async with connect(port, limit, retry) as run:
            return await run.load(service, calls, CEILING, knee)

    fixed = {
        limit: await measure(15 * min(limit, knee), Concurrency(limit), Retry(attempts=1))
        for limit in sorted({*range(max(1, knee - 2), knee + 4), 2 * knee})
    }
    best = max(each["ok_per_second"] for each in fixed.values() if each["failed_requests"] < 0.02)
    limit = Concurrency(CEILING, adaptive=True)
    runs = await asyncio.gather(*(measure(300 * knee, limit, Retry(n)) for n in (1, 3)))
    for figures in runs:
        figures["of_best_fixed"] = round(figures["ok_per_second"] / best, 2)
    return {
        "service": service,
        "knee": knee,
        "fixed": fixed,
        "adaptive": dict(zip(("retries_off", "retries_on"), runs, strict=True)),
        "met": all(run["failed_requests"] < 0.02 and run["of_best_fixed"] >= 0.8 for run in runs),
    }


async def measure_all(port: int) -> dict[str, list[dict[str, Any]]]:
    outages = [(200, 1, 0), (200, 200, 0), (200, 50, 2000), (2000, 50, 0)]
    overloads = [(name, 5) for name in SERVICES if "_" in name]
    overloads += [("sharp_errors", 3), ("gradual_errors", 10)]
    return {
        "flaky": [await flaky(port, callers) for callers in (10, 50, 250)],
        "outage": [await outage(port, *setting) for setting in outages],
        # These mostly wait, so they can share the time.
        "overload": await asyncio.gather(*(overload(port, *setting) for setting in overloads)),
    }


async def main() -> bool:
    logging.getLogger("toolrail").disabled = True
    pipe = asyncio.subprocess.PIPE
    server = await asyncio.create_subprocess_exec(
        sys.executable, __file__, "--serve", stdin=pipe, stdout=pipe
    )
    try:
        async with asyncio.timeout(TIME_LIMIT):
            report = await measure_all(int(await server.stdout.readline()))
    finally:
        server.kill()
        await server.wait()
    print(json.dumps(report, indent=2))
    return all(row["met"] for rows in report.values() for row in rows)


if __name__ == "__main__":
    if sys.argv[1:] == ["--serve"]:
        asyncio.run(serve())
    else:
        sys.exit(0 if asyncio.run(main()) else 1)
