"""Finds the calls that were kept in detail."""

from datetime import UTC, datetime
from typing import Any, get_args

from toolrail.core.errors import Code
from toolrail.gateway.dashboard.page import Page, Visit, link
from toolrail.gateway.replies import invalid

TERMS = ("trace", "session", "caller", "tool", "code", "before")
SHOWN = 50


async def show(visit: Visit) -> dict[str, Any]:
    fields = visit.fields
    terms = {name: fields[name] for name in TERMS if name in fields}
    since, until = _time(visit, "since"), _time(visit, "until")
    if since is not None and until is not None and since >= until:
        raise invalid('"From" must be before "To".')
    found = await visit.read(
        lambda records: records.search(**terms, since=since, until=until, limit=SHOWN + 1)
    )
    calls = found[:SHOWN]
    older = link("search", **{**fields, "before": calls[-1]["id"]}) if found[SHOWN:] else None
    return {"calls": calls, "older": older, "codes": sorted(get_args(Code))}


def _time(visit: Visit, name: str) -> float | None:
    if name not in visit.fields:
        return None
    try:
        moment = datetime.fromisoformat(visit.fields[name])
    except ValueError:
        raise invalid(f"{name} must be a date and time, such as 2026-03-01T09:30.") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


PAGE = Page("search", "search", show, menu="Search")
