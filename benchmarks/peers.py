"""toolrail beside its peers, in one run, against its targets.

    python benchmarks/peers.py

Prints a table, and exits 1 if a target is missed. `python -m peerbench --help` has the rest.
"""

import compileall
import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import toolrail

BEST_PEER = "best peer"
NOT_PEERS = {"toolrail", "toolrail_sdk", "toolrail_reads", "floor", "hand_rolled"}
UNITS = {"cpu_us": "µs", "cpu_ms": "ms", "mb": "MB"}


class Target(NamedTuple):
    workload: str
    against: str
    ratio: float | None
    """The other's cost over ours must be at least this. None only reports it."""
    ours: str = "toolrail"
    label: str = ""


STREAMS = ("stream_200", "stream_2000", "stream_20000")
TARGETS = (
    Target("turn8", BEST_PEER, 15),
    *(Target(workload, BEST_PEER, 4) for workload in STREAMS),
    *(Target(workload, BEST_PEER, 3, "toolrail_sdk", "SDK objects") for workload in STREAMS),
    Target("loop5", BEST_PEER, 15, "toolrail_reads"),
    Target("loop5", BEST_PEER, None, label="every call through the ledger"),
    Target("live_20000", BEST_PEER, 50),
    Target("import", BEST_PEER, 3),
    Target("sync", BEST_PEER, 1.3),
    Target("define500", BEST_PEER, 1.25),
    Target("call", "hand_rolled", 1),
    Target("call_5kb", "floor", 1 / 2.25),
    Target("memory", "hand_rolled", 1 / 1.25),
)


def measure() -> dict:
    # The peers were compiled when they were installed, and an editable install is not.
    compileall.compile_dir(Path(toolrail.__file__).parent, quiet=1)
    workloads = dict.fromkeys(t.workload for t in TARGETS if t.workload != "live_20000")
    # LangChain is left out of this one, since a single sample takes it minutes.
    live = ("-w", "live_20000", "-p", "toolrail", "anthropic", "openai", "--timeout", "120")
    return peerbench("-w", *workloads) | peerbench(*live)


def peerbench(*options: str) -> dict:
    command = [sys.executable, "-m", "peerbench", "--rounds", "7", *options]
    ran = subprocess.run(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, check=False)
    report = json.loads(ran.stdout)
    if ran.returncode:
        sys.exit(f"A peer or toolrail gave a wrong result:\n{json.dumps(report, indent=1)}")
    return report["results"]


def main() -> int:
    results, missed = measure(), 0
    print("| Workload | toolrail | Against | Its cost | Its cost over ours | Target |")
    print("| --- | --: | --- | --: | --: | --- |")
    for target in TARGETS:
        row = results[target.workload]
        key = next(key for key in UNITS if key in row[target.ours])
        costs = {name: figures[key] for name, figures in row.items() if key in figures}
        other = target.against
        if other == BEST_PEER:
            other = min(costs.keys() - NOT_PEERS, key=costs.__getitem__)
        ratio = costs[other] / costs[target.ours]
        is_missed = target.ratio is not None and ratio < target.ratio
        missed += is_missed
        name = ", ".join(filter(None, (target.workload, target.label)))
        ours, theirs = (f"{costs[who]:,.1f} {UNITS[key]}" for who in (target.ours, other))
        verdict = f"{target.ratio:.3g}{', missed' * is_missed}" if target.ratio else "none"
        print(f"| {name} | {ours} | {other} | {theirs} | {ratio:.2f} | {verdict} |")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
