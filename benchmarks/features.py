"""What the peers have no route for: policies, doors, large results and a streamed turn's length.

    python benchmarks/features.py

Prints JSON, and exits 1 if a target is missed. CPU figures are medians of interleaved samples.
"""

import asyncio
import json
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from typing import Any

from peerbench.adapters.toolrail import chunks
from peerbench.common import SMALL, forecast, order_arguments, total

from toolrail import Engine, tool
from toolrail.policies import Breaker, Budget, Cache, Concurrency, Cost, RateLimit, Retry
from toolrail.testing import ScriptedTurn

POLICIES_TARGET = 1.5
CRITICAL_PATH_TARGET = 1.1
ROUNDS = 9
DIALECTS = ("openai-chat", "openai-responses", "anthropic", "gemini")

Operation = Callable[[], Awaitable[Any]]


async def microseconds(
    operations: dict[str, Operation], repeats: int, timer: Callable[[], float] = time.process_time
) -> dict[str, float]:
    samples: dict[str, list[float]] = {name: [] for name in operations}
    for _ in range(ROUNDS):
        for name, operation in operations.items():
            start = timer()
            for _ in range(repeats):
                outcome = await operation()
            samples[name].append((timer() - start) / repeats * 1e6)
            assert all(result.ok for result in getattr(outcome, "results", [outcome])), outcome
    return {name: round(statistics.median(taken), 1) for name, taken in samples.items()}


def reading(function: Callable[..., Any], *policies: object, name: str | None = None) -> Engine:
    return Engine([tool(function, name=name, effect="read", policies=policies)])


async def one_call() -> dict[str, float]:
    def calling(engine: Engine) -> Operation:
        return lambda: engine.call("forecast", SMALL)

    async def through_the_sync_wrapper() -> Any:
        return plain.call_sync("forecast", SMALL)

    five = Retry(attempts=3), Breaker(failures=5), RateLimit(10**9), Concurrency(8), Cost(0.01)
    plain, heard = reading(forecast), reading(forecast)
    with heard.events():
        operations = {
            "default": calling(plain),
            "five_policies": calling(reading(forecast, *five)),
            "five_policies_and_a_budget": calling(reading(forecast, *five, Budget(caller=1e9))),
            "cache_hit": calling(reading(forecast, Cache(3600))),
            "with_events": calling(heard),
            "repaired": lambda: plain.call("forecast", "{city: 'Rome', days: '3', metric: True,}"),
            "call_sync": through_the_sync_wrapper,
        }
        return await microseconds(operations, 2000)


async def whole_turns() -> dict[str, float]:
    """From the first event to the messages, with the tool run."""

    async def live(events: list[Any]) -> Any:
        for event in events:
            yield event

    session = reading(forecast).session()
    script = ScriptedTurn(*[("forecast", SMALL)] * 8)
    operations: dict[str, Operation] = {}
    for dialect in DIALECTS:
        body, events = script.body(dialect), script.events(dialect)
        operations[f"turn8_{dialect}"] = lambda body=body: session.respond(body)
        operations[f"turn8_{dialect}_streamed"] = lambda e=events: session.respond(live(e))
    text, orders = json.dumps(order_arguments(90)), reading(total, name="t").session()
    fragments = chunks([text[start : start + 5] for start in range(0, len(text), 5)])
    operations["stream_2000_async"] = lambda: orders.respond(live(fragments))
    operations["stream_2000_blocking"] = lambda: orders.respond(iter(fragments))
    return await microseconds(operations, 50)


async def large_results() -> dict[str, float]:
    rows = [{"id": n, "note": "word " * 200} for n in range(10_000)]
    engine = Engine(
        [
            tool(lambda: rows, name="rows", effect="read"),
            tool(lambda: "word " * 2_000_000, name="text", effect="read"),
        ]
    )
    return await microseconds({n: lambda n=n: engine.call(n) for n in ("rows", "text")}, 1)


async def critical_path(dialect: str) -> float:
    """Wall time of a streamed turn of slow reads, over the least that it could take."""
    delay, seconds = 0.01, (0.6, 0.3, 0.5, 0.2)
    arrivals: list[float] = []

    @tool(effect="read")
    async def wait(seconds: float) -> None:
        await asyncio.sleep(seconds)

    script = ScriptedTurn(*(("wait", {"seconds": each}) for each in seconds))

    async def stream() -> Any:
        async for event in script.stream(dialect, delay=delay):
            arrivals.append(time.perf_counter())
            yield event

    start = time.perf_counter()
    turn = await Engine([wait]).session().respond(stream())
    taken = time.perf_counter() - start
    assert all(result.ok for result in turn.results)
    # A call is whole with the first event that carries the end of its arguments.
    whole_at = [
        arrived
        for arrived, event in zip(arrivals, script.events(dialect), strict=True)
        if _ends_a_call(event)
    ]
    ends = [at + each for at, each in zip(whole_at, seconds, strict=True)]
    return round(taken / (max(*ends, arrivals[-1]) - start), 3)


def _ends_a_call(event: dict[str, Any]) -> bool:
    if "candidates" in event:
        return "functionCall" in json.dumps(event)
    is_delta = "choices" in event or event["type"].endswith("delta")
    return is_delta and '}"' in json.dumps(event)


async def measure() -> dict[str, Any]:
    calls = await one_call()
    paths = {dialect: await critical_path(dialect) for dialect in DIALECTS}
    ratio = round(calls["five_policies"] / calls["default"], 2)
    return {
        "call_us": calls,
        "five_policies_over_default": ratio,
        "turn_us": await whole_turns(),
        "result_of_10_mb_us": await large_results(),
        "turn_over_critical_path": paths,
        "met": {
            "policies": ratio <= POLICIES_TARGET,
            "critical_path": max(paths.values()) <= CRITICAL_PATH_TARGET,
        },
    }


if __name__ == "__main__":
    found = asyncio.run(measure())
    print(json.dumps(found, indent=2))
    sys.exit(not all(found["met"].values()))
