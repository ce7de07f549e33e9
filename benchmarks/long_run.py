"""The agent's CPU time for a round, early and late in a run of 200.

    python benchmarks/long_run.py

Each round reads a 2 KB result, and every tenth also writes. The budget of 8,000 tokens is full by
round 10, so from then on each round also pays for shrinking and dropping old ones. Exits 1 if the
last 50 rounds cost over 15% more than rounds 21 to 70. Each figure is the least of 7 runs.
"""

import asyncio
import statistics
import sys
import tempfile
import time

from toolrail import Agent, Engine, read_result, tool
from toolrail.agent import count_tokens
from toolrail.models import Model, Request
from toolrail.testing import ScriptedTurn

DIALECTS = ("openai-chat", "openai-responses", "anthropic", "gemini", "text")
ROUNDS, BUDGET, RUNS = 200, 8000, 7
SPANS = ((1, 8), (21, 71), (150, 200))
NOISE = 1.15


@tool(effect="read")
async def report(n: int) -> dict:
    """One day's sales."""
    return {"day": n, "rows": [{"sku": f"SKU-{row:04}", "sold": row * n} for row in range(70)]}


@tool(effect="write")
async def book(n: int) -> dict:
    """Book a day's sales."""
    return {"booked": n}


class Timed(Model):
    """Its responses are made beforehand, and its own time is left out."""

    name = "timed"

    def __init__(self, dialect: str) -> None:
        self.dialect = dialect
        names = (["report"] if n % 10 else ["report", "book"] for n in range(1, ROUNDS + 1))
        turns = [ScriptedTurn(*((c, {"n": n}) for c in calls)) for n, calls in enumerate(names)]
        self._bodies = iter([turn.body(dialect) for turn in [*turns, ScriptedTurn(text="Done.")]])
        self.seconds: list[float] = []
        self.most_tokens = 0
        self._left = time.process_time()

    def stream(self, request: Request) -> dict:
        self.seconds.append(time.process_time() - self._left)
        self.most_tokens = max(self.most_tokens, count_tokens([*request.messages, *request.tools]))
        self._left = time.process_time()
        return next(self._bodies)


async def measure(dialect: str, store: str | None) -> tuple[list[float], int]:
    models = [Timed(dialect) for _ in range(RUNS)]
    async with Engine([report, book, read_result], store=store) as engine:
        for model in models:
            agent = Agent(engine, model, max_rounds=ROUNDS + 1, context_tokens=BUDGET)
            result = await agent.run("Book each day's sales.")
            if result.rounds != ROUNDS or not all(each.ok for each in result.results):
                sys.exit(f"The run went wrong in {dialect}: {result}")
    costs = [
        min(statistics.mean(model.seconds[start:end]) for model in models) * 1e6
        for start, end in SPANS
    ]
    return costs, max(model.most_tokens for model in models)


async def main() -> int:
    missed = False
    print("| Dialect | Store | Rounds 1-7 | 21-70 | 150-199 | Late over early | Most tokens |")
    print("| --- | --- | --: | --: | --: | --: | --: |")
    with tempfile.TemporaryDirectory() as folder:
        cases = [
            *((dialect, None) for dialect in DIALECTS),
            (DIALECTS[0], f"sqlite:///{folder}/db"),
        ]
        for dialect, store in cases:
            costs, tokens = await measure(dialect, store)
            missed |= costs[2] > costs[1] * NOISE or tokens > BUDGET
            cells = [dialect, "SQLite" if store else "memory", *(f"{c:,.0f} µs" for c in costs)]
            print(f"| {' | '.join(cells)} | {costs[2] / costs[1]:.2f} | {tokens:,} |")
    return missed


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
