"""How each suite's scores have moved from run to run."""

from typing import Any

from toolrail.core.result import Json
from toolrail.gateway.dashboard import charts
from toolrail.gateway.dashboard.page import Page, Visit
from toolrail.gateway.replies import not_found

RUNS_LISTED = 20
_DRAWN = ("success", "tool_choice", "arguments", "latency_ms")


async def show(visit: Visit) -> dict[str, Any]:
    # The agent and all that it needs are loaded only if this page is asked for.
    from toolrail.evals import report, trend

    found = await trend.trends(visit.engine._runtime.store)
    wanted = visit.fields.get("suite"), visit.fields.get("model")
    chosen = [runs for runs in found if wanted in ((None, None), _names(runs[-1]))]
    if wanted != (None, None) and not chosen:
        raise not_found("suite")
    runs = chosen[0] if chosen else []
    scores = list(runs[-1]["scores"]) if runs else []

    def chart(name: str) -> charts.Chart:
        found = [(run["at"], run["scores"].get(name)) for run in runs]
        points = [(at, each, report.figure(name, each and each["value"])) for at, each in found]
        return charts.estimates(report.LABELS[name], points, name in report.SHARES)

    return {
        "latest": [each[-1] for each in found],
        "runs": runs[::-1][:RUNS_LISTED],
        "run_count": len(runs),
        "labels": {name: report.LABELS.get(name, name) for name in scores},
        "figure": report.figure,
        "charts": [chart(name) for name in _DRAWN if name in scores],
    }


def _names(run: Json) -> tuple[str, str | None]:
    return run["suite"].strip(), run["model"] and run["model"].strip()


PAGE = Page("evals", "evals", show, menu="Suites")
