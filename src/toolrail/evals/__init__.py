"""Regression suites: cases, played against a model or a recording, and scored."""

from toolrail.evals.attempt import Attempt, Made
from toolrail.evals.cases import Case
from toolrail.evals.report import Report
from toolrail.evals.running import evaluate
from toolrail.evals.scoring import Score
from toolrail.evals.suite import Suite

__all__ = ["Attempt", "Case", "Made", "Report", "Score", "Suite", "evaluate"]
