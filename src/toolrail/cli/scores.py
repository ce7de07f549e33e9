"""The lines in which `toolrail eval` shows a run."""

from collections.abc import Iterator

from toolrail.cli.recorded import table
from toolrail.cli.terminal import counted, one_line
from toolrail.evals.report import LABELS, Change, Report, Tally, figure
from toolrail.evals.statistics import Estimate

FIELDS_SHOWN = 10
LONGEST_PROBLEM = 400


def lines(report: Report, changes: list[Change] | None) -> Iterator[str]:
    for name, problems in report.failures.items():
        tally = report.cases[name]
        yield f"FAILED {name}" + (f" (passed {_of(tally)})" if tally.attempts > 1 else "")
        yield from (f"  {one_line(problem, LONGEST_PROBLEM)}" for problem in problems)
        yield ""
    rows = [_row(LABELS.get(name, name), name, each) for name, each in report.scores.items()]
    yield from table(("Score", "Value", "95% from", "to", "Cases"), rows, range(1, 5))
    if wrong := [(name, each) for name, each in report.fields.items() if each.value < 1]:
        yield ""
        rows = [_row(name, "arguments", each) for name, each in wrong[:FIELDS_SHOWN]]
        yield from table(("Argument", "Right", "95% from", "to", "Cases"), rows, range(1, 5))
        if len(wrong) > FIELDS_SHOWN:
            yield f"and {len(wrong) - FIELDS_SHOWN} more, in --json"
    if changes:
        yield ""
        rows = [[c.case, c.kind, _of(c.before), _of(c.after)] for c in changes]
        yield from table(("Case", "Change", "Before", "Now"), rows, range(2, 4))
    passed = len(report.cases) - len(report.failures)
    verdict = f"{passed} of {counted(len(report.cases), 'case')} passed"
    if changes is not None:
        verdict += f", {counted(sum(change.is_regression for change in changes), 'regression')}"
    yield ""
    yield f"{report.suite}, {report.model or 'offline'}: {verdict}."


def _row(label: str, name: str, estimate: Estimate) -> list[str]:
    return [label, *(figure(name, value) for value in estimate[:3]), str(estimate.cases)]


def _of(tally: Tally | None) -> str:
    return f"{tally.passed} of {tally.attempts}" if tally else "-"
