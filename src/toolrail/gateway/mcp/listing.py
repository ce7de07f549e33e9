"""An engine's tools as MCP lists them."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import dropwhile, islice

from mcp.shared.inbound import x_mcp_header_map

from toolrail.core.result import Json
from toolrail.engine.route import Route
from toolrail.engine.runtime import Runtime
from toolrail.gateway.mcp.output import Output, as_object
from toolrail.gateway.pacing import paced

PAGE_TOOLS = 500
"""Generous, since some clients never ask for a second page."""


class Listed:
    """One tool. Each part is worked out when it is first needed."""

    def __init__(self, route: Route, runtime: Runtime) -> None:
        self.name = runtime.catalog.offered_as(route.tool.name)
        self.route = route
        self.writes = route.tool.writes or (route.contains and route.ordered)
        """It may write, if only through a plan's steps or a trigger."""
        self._runtime = runtime

    @cached_property
    def input_schema(self) -> Json:
        schema = {**self.route.offered_schema(), "type": "object"}
        if "properties" in schema:
            schema["properties"] = {k: as_object(v) for k, v in schema["properties"].items()}
        return schema

    @cached_property
    def has_header_arguments(self) -> bool:
        return bool(x_mcp_header_map(self.input_schema))

    @cached_property
    def output(self) -> Output:
        return Output.of(self.route.tool, self._runtime)

    def entry(self, offered: Mapping[str, Route]) -> Json:
        """`run_code` tells of the tools that its caller is offered."""
        return {**self._entry, "description": self.route.description(offered)}

    @cached_property
    def _entry(self) -> Json:
        tool = self.route.tool
        entry = {
            "name": self.name,
            "title": tool.title,
            "inputSchema": self.input_schema,
            "annotations": {
                "readOnlyHint": not self.writes,
                "destructiveHint": self.writes,
                "idempotentHint": tool.idempotent or not self.writes,
                "openWorldHint": tool.effect != "pure",
            },
        }
        return entry if self.output.schema is None else entry | {"outputSchema": self.output.schema}


async def page(
    tools: Iterable[Listed], cursor: str | None, offered: Mapping[str, Route]
) -> Json | None:
    """A cursor names its page's first tool, so it holds in any worker. None if there is none."""
    rest = dropwhile(lambda tool: cursor is not None and tool.name != cursor, tools)
    taken = list(islice(rest, PAGE_TOOLS + 1))
    if cursor is not None and not taken:
        return None
    more = {"nextCursor": taken.pop().name} if len(taken) > PAGE_TOOLS else {}
    return {"tools": await paced(lambda tool: tool.entry(offered), taken), **more}
