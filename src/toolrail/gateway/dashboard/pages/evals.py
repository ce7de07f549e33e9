"""How each suite's scores have moved from run to run."""

from typing import Any

from toolrail.core.result import Json
from toolrail.gateway.dashboard import charts
from toolrail.gateway.dashboard.page import Page, Visit
from toolrail.gateway.dashboard.rendering import when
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
        points = [run["scores"].get(name) for run in runs]
        values = [point and point["value"] for point in points]
        top = 1 if name not in report.MEANS else charts._ceiling(max(v or 0 for v in values) or 1)
        tips = [
            f"{when(run['at'], '%b %d %H:%M')} UTC: {report.figure(name, value)}"
            for run, value in zip(runs, values, strict=True)
        ]
        levels = charts._levels(0, top, lambda v: f"{v:g}" if name in report.MEANS else f"{v:.0%}")
        ticks = charts._ticks([when(run["at"], "%b %d") for run in runs])
        drawn = charts.Chart(
            report.LABELS[name], "", {"model": "95% interval"}, levels, ticks, tips
        )
        for end in ("low", "high"):
            ends = [None if not p or p[end] is None else min(p[end], top) for p in points]
            drawn.lines.append(("model", charts._path(ends, 0, top)))
        drawn.lines.append(("accent", charts._path(values, 0, top)))
        return drawn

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
