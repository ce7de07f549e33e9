"""How long 1,000 offline cases take, from the file on disk to the kept, scored run.

    python benchmarks/evals.py

Each case has two rounds, in which one read really runs and one is answered from the record. Every
fifth has a write too. Exits 1 if the cases take 2 s, or if one fails.
"""

import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from toolrail import Engine, tool
from toolrail.evals import Suite, evaluate
from toolrail.evals.from_trace import as_yaml

CASES, RUNS, TARGET_SECONDS = 1000, 5, 2.0


@tool(effect="read")
async def get_order(order_id: str) -> dict:
    """Look up an order."""
    return {"id": order_id, "status": "shipped"}


@tool(effect="read")
async def track_parcel(order_id: str) -> dict:
    """Ask the carrier."""
    raise ConnectionError


@tool(effect="write")
async def refund(order_id: str, amount: float) -> dict:
    """Pay an order back."""
    raise ConnectionError


engine = Engine([get_order, track_parcel, refund])


def case(number: int) -> dict:
    order = {"order_id": f"A-{number}"}
    calls = [{"tool": name, "arguments": order} for name in ("get_order", "track_parcel")]
    if number % 5 == 0:
        calls.append({"tool": "refund", "arguments": order | {"amount": 5}})
    return {
        "name": f"order {number}",
        "request": f"Where is order A-{number}?",
        "turns": [{"calls": calls}, "At the depot."],
        "results": [{"tool": "track_parcel", "result": {"last_seen": "depot"}}],
        "expect": {
            "calls": [calls[0] | {"result": {"status": "shipped"}}, *calls[1:]],
            "answer": {"$pattern": "depot"},
        },
    }


def timed(path: Path) -> tuple[float, float]:
    """Wall and CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    report = asyncio.run(evaluate(Suite.load(path), engine, runs=path.parent / "runs"))
    assert report.scores["success"][::3] == (1, len(report.outcomes)), report.failures
    return time.perf_counter() - wall, time.process_time() - cpu


def command(path: Path) -> float:
    words = ["eval", path.name, "--tools", str(Path(__file__).resolve())]
    began = time.perf_counter()
    run = [sys.executable, "-m", "toolrail.cli", *words]
    subprocess.run(run, cwd=path.parent, check=True, capture_output=True)
    return time.perf_counter() - began


def main(folder: Path) -> bool:
    missed = False
    for name, count in (("suite.yaml", CASES), ("suite.jsonl", CASES), ("large.jsonl", 5 * CASES)):
        path, cases = folder / name, [case(number) for number in range(count)]
        is_yaml = path.suffix == ".yaml"
        path.write_text(as_yaml({"cases": cases}) if is_yaml else "\n".join(map(json.dumps, cases)))
        times = [timed(path) for _ in range(RUNS if count == CASES else 1)]
        wall, cpu = map(statistics.median, zip(*times, strict=True))
        line = f"{count:,} cases, {path.suffix:6} {wall:5.2f} s ({cpu:.2f} s of CPU)"
        print(f"{line}; as a command, with start-up, {command(path):.2f} s", flush=True)
        missed |= count == CASES and wall >= TARGET_SECONDS
    return missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
