"""The benchmark's two scores, with a model whose mistakes are known."""

import runpy
from pathlib import Path

from tests import corpus
from toolrail.evals import evaluate
from toolrail.testing import ScriptedModel, ScriptedTurn

BENCHMARK = Path(__file__).resolve().parents[2] / "benchmarks" / "bfcl.py"


async def test_feedback_counts_only_for_a_model_that_puts_its_call_right():
    answers = {row["tool"]: row["arguments"] for row in corpus.rows("bfcl/calls.jsonl")}
    bfcl = runpy.run_path(str(BENCHMARK))
    suite, engine = bfcl["build"]()
    turns = []
    for number, case in enumerate(suite.cases):
        name = case.expect.calls[0].tool
        right, cut = ScriptedTurn((name, answers[name])), ScriptedTurn((name, '{"a": "'))
        turns += [[right], [right], [cut, right], [cut, "I cannot."]][number % 4]
    model = bfcl["UntilAccepted"](ScriptedModel(*turns))
    report = await evaluate(suite, engine, model, concurrency=1, scorers=bfcl["SCORERS"])
    assert {name: report.scores[name][::3] for name in bfcl["SCORERS"]} == {
        "Without feedback": (0.5, 100),
        "With feedback": (0.75, 100),
        "Got an error": (0.5, 100),
    }
