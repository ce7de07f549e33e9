"""All tools at a glance, and what to fix first."""

from typing import Any

from toolrail.gateway.dashboard import charts
from toolrail.gateway.dashboard.page import Page, Visit

RUNS_SHOWN = 6


async def show(visit: Visit) -> dict[str, Any]:
    since = visit.since
    report, runs = await visit.read(
        lambda records: (records.overview(since), records.runs(since=since, limit=RUNS_SHOWN))
    )
    drawn = charts.over_time(report["timeline"])
    return {"report": report, "runs": runs, "charts": drawn, "period": visit.period}


PAGE = Page("overview", "", show, menu="Overview")
