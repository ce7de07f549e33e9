"""Finds the calls that were kept in detail."""

import math
from datetime import UTC, datetime
from typing import Any, get_args

from toolrail.core.errors import Code
from toolrail.core.result import Json
from toolrail.gateway.dashboard.page import Page, Visit, link
from toolrail.gateway.replies import invalid

TERMS = ("trace", "session", "caller", "tool", "code")
SHOWN = 50


async def show(visit: Visit) -> dict[str, Any]:
    fields = visit.fields
    terms = {name: fields[name] for name in TERMS if name in fields}
    since, until = _time(visit, "since"), _cursor(visit) or _time(visit, "until")
    if since is not None and until is not None and since >= until:
        raise invalid('"From" must be before "To".')
    found = await visit.read(
        lambda records: records.search(**terms, since=since, until=until, limit=SHOWN + 1)
    )
    calls, before = _page_of(found)
    older = link("search", **{**fields, "before": before}) if before else None
    return {"calls": calls, "older": older, "codes": sorted(get_args(Code))}


def _page_of(found: list[Json]) -> tuple[list[Json], float | None]:
    """Calls of the same instant stay on one page, unless they fill it."""
    if len(found) <= SHOWN:
        return found, None
    edge = found[-1]["at"]
    newer = [call for call in found if call["at"] > edge]
    return (newer, math.nextafter(edge, math.inf)) if newer else (found, edge)


def _cursor(visit: Visit) -> float | None:
    try:
        before = float(visit.fields.get("before", 0))
    except ValueError:
        before = math.nan
    if not math.isfinite(before):
        raise invalid("That link to older calls is damaged. Search again.")
    return before


def _time(visit: Visit, name: str) -> float | None:
    if name not in visit.fields:
        return None
    try:
        moment = datetime.fromisoformat(visit.fields[name])
    except ValueError:
        raise invalid(f"{name} must be a date and time, such as 2026-03-01T09:30.") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


PAGE = Page("search", "search", show, menu="Search")
