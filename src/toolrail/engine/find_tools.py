"""The tool by which a model looks for tools that it was not shown."""

from typing import Annotated, cast

from pydantic import Field

from toolrail.core.call import Origin
from toolrail.core.context import Context
from toolrail.core.result import Json
from toolrail.core.tool import tool
from toolrail.engine.route import Route
from toolrail.engine.runtime import Runtime
from toolrail.policies.dry_run import Harmless
from toolrail.policies.shape import OWN_ANSWER
from toolrail.routing import Match

SUMMARY_CHARACTERS = 200
NOTHING = "No tool matches. Try other words, in the language of the tools' names, or go without."


# The first search may load a model.
@tool(effect="read", timeout=120, policies=[OWN_ANSWER, Harmless()])
async def find_tools(
    ctx: Context,
    query: Annotated[str, Field(max_length=2000)],
    limit: Annotated[int, Field(ge=1, le=20)] = 5,
) -> Json:
    """Search for more tools, when none of those that you have fits. You can call what it finds.

    Args:
        query: What the tool should do, in a few words, such as "convert currency".
        limit: The most tools to find.
    """
    origin = ctx._call.origin
    runtime = cast(Runtime, origin.services)
    matches = await runtime.finder.search_async(origin, query, limit)
    ctx._call.notice("found", scores={match.name: match.score for match in matches})
    return _answer(runtime, origin, matches)


async def look_up(runtime: Runtime, origin: Origin, query: str, limit: int) -> Json:
    """The answer of `find_tools`, for a door that offers search in its own way."""
    return _answer(runtime, origin, await runtime.finder.search_async(origin, query, limit))


def _answer(runtime: Runtime, origin: Origin, matches: list[Match]) -> Json:
    finder, catalog = runtime.finder, runtime.catalog_for(origin)
    shown: tuple[str, ...] = ()
    if (selection := finder.selections.get(origin.conversation)) is not None:
        selection._extend({match.name: (match.score, "found") for match in matches})
        shown = selection.names
    tools = [
        _entry(match.offered_as, cast(Route, catalog.get(match.name)), match.name in shown)
        for match in matches
    ]
    return {"tools": tools} if tools else {"tools": [], "note": NOTHING}


def _entry(name: str, route: Route, shown: bool) -> Json:
    """A tool that is in the next request's list need not be spelt out twice."""
    description = route.parameters.description
    if not shown:
        return {"name": name, "description": description, "parameters": route.offered_schema()}
    if len(description) > SUMMARY_CHARACTERS:
        description = description[:SUMMARY_CHARACTERS] + "…"
    return {"name": name, "description": description}
