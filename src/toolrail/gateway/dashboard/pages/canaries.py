"""The tools and versions on trial, to watch, promote or roll back."""

from typing import Any

from toolrail.gateway.dashboard.page import Page, Visit, link
from toolrail.gateway.decisions import decided
from toolrail.gateway.replies import invalid
from toolrail.observe.grounding import NOTE

SHOWN = 50


async def show(visit: Visit) -> dict[str, Any]:
    return {"releases": (await visit.engine.canaries.list())[:SHOWN], "citation_note": NOTE}


async def act(visit: Visit) -> str:
    desk, fields = visit.engine.canaries, visit.fields
    action, name = fields.get("action", ""), fields.get("name", "")
    decide = {"promote": desk.promote, "roll-back": desk.roll_back}.get(action)
    if decide is None:
        raise invalid("There is no such decision.")
    await decided(action, name, visit.operator, decide(name, visit.operator))
    return link("canaries")


PAGE = Page("canaries", "canaries", show, act, menu="Canaries")
