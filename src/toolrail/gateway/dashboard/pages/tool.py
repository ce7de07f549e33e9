"""One tool: its latency, errors, argument values and versions."""

from typing import Any

from toolrail.gateway.dashboard import charts
from toolrail.gateway.dashboard.page import Page, Visit
from toolrail.gateway.replies import invalid
from toolrail.observe import grounding


async def show(visit: Visit) -> dict[str, Any]:
    name, since = visit.fields.get("name"), visit.since
    if name is None:
        raise invalid("Choose a tool on the overview.")
    tool = await visit.read(lambda records: records.tool(name, since))
    return {
        "name": name,
        "tool": tool,
        "period": visit.period,
        "charts": tool and charts.over_time(tool["timeline"]),
        "histogram": tool and charts.histogram(tool["histogram"]),
        "citation_note": grounding.NOTE,
    }


PAGE = Page("tool", "tool", show)
