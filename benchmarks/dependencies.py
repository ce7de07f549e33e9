"""What entries, sources, merging, triggers and sandboxed code add to a turn.

    python benchmarks/dependencies.py

Prints JSON: microseconds for a turn in which two calls are answered. These have no target.
"""

import asyncio
import json
import time
from typing import Any

from features import microseconds

from toolrail import Engine, run_code, tool
from toolrail.policies import After, Covers, Remember, Source, Trigger
from toolrail.testing import ScriptedTurn

FIRST = ("first", {"n": 1})
SECOND = ("second", {"n": 1})
CODE = "await second(n=(await first(n=1))['n'])"


async def echo(n: int) -> dict[str, int]:
    return {"n": n}


def engine_with(first: list[object], second: list[object], *more: Any) -> Engine:
    named = {"first": first, "second": second}
    tools = [tool(echo, name=name, effect="read", policies=each) for name, each in named.items()]
    return Engine([*tools, *more])


def responding(engine: Engine, *calls: Any) -> Any:
    session, body = engine.session(), ScriptedTurn(*calls).body()
    return lambda: session.respond(body)


async def measure() -> dict[str, Any]:
    source, trigger = Source("tool_output:first.n", "n"), Trigger("second", arguments={"n": 1})
    turns = {
        "unrelated": responding(engine_with([], []), FIRST, SECOND),
        "entry": responding(
            engine_with([Remember("n", "n")], []), FIRST, ("second", {"n": "{ctx_n}"})
        ),
        "source": responding(engine_with([], [source]), FIRST, ("second", {})),
        "after": responding(engine_with([], [After("first")]), SECOND, FIRST),
        "merged": responding(engine_with([Covers({"second": ""})], []), FIRST, SECOND),
        "triggered": responding(engine_with([trigger], []), FIRST),
    }
    async with engine_with([], [], run_code) as engine:
        program = {"run_code": responding(engine, ("run_code", {"code": CODE}))}
        return {
            "cpu_us": await microseconds(turns, 200),
            "wall_us": await microseconds(program, 20, time.perf_counter),
        }


if __name__ == "__main__":
    print(json.dumps(asyncio.run(measure()), indent=2))
