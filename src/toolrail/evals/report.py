"""The scores of a run, and how it differs from another."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import TypeAdapter, ValidationError

from toolrail.core.errors import DefinitionError
from toolrail.core.result import Json
from toolrail.evals.scoring import Outcome
from toolrail.evals.statistics import Estimate, mean, proportion
from toolrail.sources.documents import read

SHARES = {"success": "Task success", "tool_choice": "Tool choice", "arguments": "Arguments"}
MEANS = {
    "missing_calls": "Missing calls",
    "needless_calls": "Needless calls",
    "rounds": "Rounds",
    "latency_ms": "Latency (ms)",
    "tokens": "Tokens",
    "cost": "Cost",
}
LABELS = SHARES | MEANS


class Tally(NamedTuple):
    passed: int
    attempts: int

    @property
    def estimate(self) -> Estimate:
        return proportion([1] * self.passed + [0] * (self.attempts - self.passed))


class Change(NamedTuple):
    case: str
    kind: Literal["regressed", "worse", "better", "new", "removed"]
    """"worse" is within chance, for a case that already passed only now and then."""
    before: Tally | None
    after: Tally | None

    @property
    def is_regression(self) -> bool:
        """So is a new case that fails."""
        fails = self.after is not None and self.after.passed < self.after.attempts
        return self.kind == "regressed" or (self.kind == "new" and fails)


@dataclass
class Report:
    suite: str
    model: str | None
    """None for a run from recorded turns."""
    at: float
    outcomes: list[Outcome]

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a kept run, or the output of `--json`. Raises DefinitionError."""
        try:
            report: Self = TypeAdapter(cls).validate_python(read(Path(path)))
        except ValidationError:
            raise DefinitionError(f"{path} is not a run that `toolrail eval` wrote.") from None
        return report

    @cached_property
    def cases(self) -> dict[str, Tally]:
        verdicts = defaultdict(list)
        for outcome in self.outcomes:
            verdicts[outcome.case].append(not outcome.problems)
        return {name: Tally(sum(passed), len(passed)) for name, passed in verdicts.items()}

    @cached_property
    def failures(self) -> dict[str, list[str]]:
        """The problems of each case that failed in any of its attempts."""
        found: dict[str, dict[str, None]] = {}
        for outcome in self.outcomes:
            if outcome.problems:
                found.setdefault(outcome.case, {}).update(dict.fromkeys(outcome.problems))
        return {name: list(problems) for name, problems in found.items()}

    @cached_property
    def scores(self) -> dict[str, Estimate]:
        """By the names in `LABELS`, then by those of your own scorers."""
        found = _by_case((o.case, {"success": not o.problems, **o.scores}) for o in self.outcomes)
        names = dict.fromkeys([*filter(found.__contains__, LABELS), *found])
        return {name: (mean if name in MEANS else proportion)(found[name]) for name in names}

    @cached_property
    def fields(self) -> dict[str, Estimate]:
        """The accuracy of each `tool.argument`, worst first."""
        found = _by_case((outcome.case, outcome.fields) for outcome in self.outcomes)
        estimates = {name: proportion(values) for name, values in found.items()}
        return dict(sorted(estimates.items(), key=lambda item: (item[1].value, -item[1].cases)))

    def changes(self, baseline: "Report") -> list[Change]:
        changes = []
        for name in self.cases | baseline.cases:
            before, after = baseline.cases.get(name), self.cases.get(name)
            if before is None or after is None:
                changes.append(Change(name, "new" if after else "removed", before, after))
                continue
            old, new = before.estimate, after.estimate
            if new.value > old.value:
                changes.append(Change(name, "better", before, after))
            elif new.value < old.value:
                is_clear = old.value == 1 or new.value == 0 or (new.high or 0) < (old.low or 0)
                changes.append(Change(name, "regressed" if is_clear else "worse", before, after))
        return changes

    def summary(self) -> Json:
        return {
            "suite": self.suite,
            "model": self.model,
            "at": self.at,
            "cases": len(self.cases),
            "failed": list(self.failures),
            "scores": {name: estimate._asdict() for name, estimate in self.scores.items()},
        }

    def to_json(self, changes: Iterable[Change] | None = None) -> str:
        whole = self.summary()
        whole["fields"] = {name: estimate._asdict() for name, estimate in self.fields.items()}
        if changes is not None:
            whole["changes"] = [c._asdict() | {"regression": c.is_regression} for c in changes]
        return json.dumps(whole | {"outcomes": list(map(vars, self.outcomes))})


def _by_case(measures: Iterable[tuple[str, dict[str, float]]]) -> dict[str, list[float]]:
    """Repeats of a case are not independent, so each case counts once, with its mean."""
    found: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for case, values in measures:
        for name, value in values.items():
            found[name][case].append(value)
    return {name: [sum(v) / len(v) for v in cases.values()] for name, cases in found.items()}


def figure(name: str, value: float | None) -> str:
    if value is None:
        return "-"
    if name not in MEANS:
        return f"{value:.1%}"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if name == "cost" else f"{value:.2f}"
