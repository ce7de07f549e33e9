"""Plans against peers that call round by round, and a plan's cost for each step.

    python benchmarks/plans.py

Prints JSON, and exits 1 if a target is missed.
"""

import asyncio
import json
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from features import microseconds
from peerbench.common import Call, to_message

from toolrail import Engine, run_plan, tool

MODEL_SECONDS = 0.5
TOOL_SECONDS = 0.1
PEERS = ("langgraph", "pydantic_ai", "openai_agents", "llama_index")
CRITICAL_PATH_TARGET = 1.1
BYTES_TARGET = 10
STEP_TARGET = 2
GROWTH_TARGET = 12


async def fetch_report(quarter: str) -> dict[str, Any]:
    """Fetch one quarter's report."""
    await asyncio.sleep(TOOL_SECONDS)
    return {"quarter": quarter, "id": f"report-{quarter}"}


async def extract_figures(report_id: str) -> dict[str, Any]:
    """Read the figures of a report."""
    await asyncio.sleep(TOOL_SECONDS)
    return {"revenue": len(report_id) * 1000}


async def compare(first: int, second: int) -> int:
    """Compare two figures."""
    await asyncio.sleep(TOOL_SECONDS)
    return second - first


async def list_orders(customer: str) -> list[str]:
    """List a customer's orders."""
    await asyncio.sleep(TOOL_SECONDS)
    return [f"order-{n}" for n in range(50)]


async def get_order(id: str) -> dict[str, Any]:
    """Look up an order."""
    await asyncio.sleep(TOOL_SECONDS)
    lines = [{"sku": f"SKU-{n}", "count": n, "price": 12.5} for n in range(3)]
    return {"id": id, "status": "shipped", "total": 37, "lines": lines}


async def add_up(amounts: list[int]) -> int:
    """Add amounts."""
    await asyncio.sleep(TOOL_SECONDS)
    return sum(amounts)


async def manager_of(id: int) -> dict[str, int]:
    """Find an employee's manager."""
    await asyncio.sleep(TOOL_SECONDS)
    return {"id": id + 1}


async def increment(n: int) -> int:
    """Add one."""
    return n + 1


TOOLS = [fetch_report, extract_figures, compare, list_orders, get_order, add_up, manager_of]


class Workload(NamedTuple):
    plan: list[dict[str, Any]]
    rounds: list[list[tuple[str, dict[str, Any]]]]
    answer: Any
    target: float


def step(id: object, name: str, args: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {"id": f"step_{id}", "tool": name, "args": args, **more}


WORKLOADS = {
    "compare_two_reports": Workload(
        [
            *(step(q, "fetch_report", {"quarter": q}) for q in ("q1", "q2")),
            step("a", "extract_figures", {"report_id": "{step_q1.id}"}),
            step("b", "extract_figures", {"report_id": "{step_q2.id}"}),
            step("last", "compare", {"first": "{step_a.revenue}", "second": "{step_b.revenue}"}),
        ],
        [
            [("fetch_report", {"quarter": q}) for q in ("q1", "q2")],
            [("extract_figures", {"report_id": f"report-{q}"}) for q in ("q1", "q2")],
            [("compare", {"first": 9000, "second": 9000})],
        ],
        0,
        1.4,
    ),
    "fan_out_over_50_orders": Workload(
        [
            step("ids", "list_orders", {"customer": "c1"}),
            step("orders", "get_order", {"id": "{item}"}, for_each="{step_ids}"),
            step("last", "add_up", {"amounts": "{step_orders[*].total}"}),
        ],
        [
            [("list_orders", {"customer": "c1"})],
            [("get_order", {"id": f"order-{n}"}) for n in range(50)],
            [("add_up", {"amounts": [37] * 50})],
        ],
        1850,
        1.4,
    ),
    "chain_five_deep": Workload(
        [
            step(name, "manager_of", {"id": f"{{step_{n - 1}.id}}" if n else 0})
            for n, name in enumerate((0, 1, 2, 3, "last"))
        ],
        [[("manager_of", {"id": n})] for n in range(5)],
        {"id": 5},
        2,
    ),
}


async def with_a_plan(workload: Workload) -> tuple[float, float, int]:
    """Seconds from end to end, seconds for the plan alone, and bytes for the model."""
    session = Engine([*(tool(each, effect="read") for each in TOOLS), run_plan]).session()
    text = json.dumps({"steps": workload.plan, "show": ["step_last"]})
    began = time.perf_counter()
    await asyncio.sleep(MODEL_SECONDS)
    planned = time.perf_counter()
    [result] = (await session.respond(to_message([Call("c0", "run_plan", text)]))).results
    ran = time.perf_counter()
    await asyncio.sleep(MODEL_SECONDS)
    assert result.value["step_last"]["value"] == workload.answer, result
    return time.perf_counter() - began, ran - planned, len(result.content.encode())


async def round_by_round(make_loop: Callable[..., Any], workload: Workload) -> tuple[float, int]:
    """The peer's own loop is timed, and the model's time is added for each of its rounds."""
    turns = [
        [Call(f"c{n}_{k}", name, json.dumps(args)) for k, (name, args) in enumerate(calls)]
        for n, calls in enumerate(workload.rounds)
    ]
    run = make_loop(TOOLS, turns)
    await run()
    began = time.perf_counter()
    replies = await run()
    taken = time.perf_counter() - began + MODEL_SECONDS * (len(turns) + 1)
    assert len(replies) == sum(map(len, turns)), replies
    return taken, sum(len(reply.text.encode()) for reply in replies)


async def against_peers(workload: Workload) -> dict[str, Any]:
    await with_a_plan(workload)
    seconds, plan_seconds, size = await with_a_plan(workload)
    peers = {
        name: await round_by_round(import_module(f"peerbench.adapters.{name}").make_loop, workload)
        for name in PEERS
    }
    best = min(peers, key=lambda name: peers[name][0])
    return {
        "seconds": round(seconds, 3),
        "over_critical_path": round(plan_seconds / (len(workload.rounds) * TOOL_SECONDS), 3),
        "best_peer": [best, round(peers[best][0], 3)],
        "speed_up": round(peers[best][0] / seconds, 2),
        "fewer_bytes": round(min(read for _, read in peers.values()) / size, 1),
    }


async def step_costs() -> dict[str, float]:
    """Microseconds of CPU for each step, with the plan's parsing, checking and result."""
    engine = Engine([tool(increment, effect="read"), run_plan])
    shapes = {
        "chain": lambda n: f"{{step_{n - 1}}}" if n else 0,
        "fan": lambda n: "{step_0}" if n else 0,
        "independent": lambda n: n,
    }

    async def plain_calls() -> Any:
        for _ in range(1000):
            result = await engine.call("increment", '{"n": 1}')
        return result

    def running(steps: list[Any], times: int) -> Callable[[], Any]:
        text = json.dumps({"steps": steps})

        async def run() -> Any:
            for _ in range(times):
                result = await engine.call("run_plan", text)
            return result

        return run

    operations = {"plain_call": plain_calls}
    for name, argument in shapes.items():
        for size in (100, 1000):
            steps = [step(n, "increment", {"n": argument(n)}) for n in range(size)]
            operations[f"{name}_{size}"] = running(steps, 1000 // size)
    each = step("all", "increment", {"n": "{item}"}, for_each=list(range(1000)))
    operations["for_each_1000"] = running([each], 1)
    return {name: round(us / 1000, 1) for name, us in (await microseconds(operations, 3)).items()}


async def measure() -> dict[str, Any]:
    costs = await step_costs()
    found = {name: await against_peers(workload) for name, workload in WORKLOADS.items()}
    worst = max(costs[f"{shape}_1000"] for shape in ("chain", "fan")) / costs["plain_call"]
    growth = max(10 * costs[f"{s}_1000"] / costs[f"{s}_100"] for s in ("chain", "fan"))
    return {
        **found,
        "step_us": costs,
        "step_over_plain_call": round(worst, 2),
        "cost_of_ten_times_the_steps": round(growth, 1),
        "met": {
            "critical_path": all(
                each["over_critical_path"] <= CRITICAL_PATH_TARGET for each in found.values()
            ),
            "peers": all(found[name]["speed_up"] >= WORKLOADS[name].target for name in found),
            "bytes": found["fan_out_over_50_orders"]["fewer_bytes"] >= BYTES_TARGET,
            "step": worst <= STEP_TARGET,
            "growth": growth <= GROWTH_TARGET,
        },
    }


if __name__ == "__main__":
    outcome = asyncio.run(measure())
    print(json.dumps(outcome, indent=2))
    sys.exit(not all(outcome["met"].values()))
