"""A trace as a test case, to download. Suites live with the code, not on this server."""

import asyncio
import base64
from typing import Any

from toolrail.core.errors import DefinitionError
from toolrail.gateway.dashboard.page import Page, Visit
from toolrail.gateway.replies import invalid, not_found


async def show(visit: Visit) -> dict[str, Any]:
    id = visit.fields.get("id", "")
    trace = await visit.read(lambda records: records.trace(id)) if id else None
    if trace is None:
        raise not_found("trace")

    def make() -> dict[str, Any]:
        from toolrail.evals.from_trace import TracedRun, as_yaml

        traced = TracedRun(trace, id)
        text = as_yaml(traced.case())
        return {
            "trace_id": trace["trace_id"],
            "notes": list(traced.notes()),
            "text": text,
            "download": f"data:application/yaml;base64,{base64.b64encode(text.encode()).decode()}",
        }

    try:
        return await asyncio.to_thread(make)
    except DefinitionError as error:
        raise invalid(str(error)) from None


PAGE = Page("case", "case", show)
