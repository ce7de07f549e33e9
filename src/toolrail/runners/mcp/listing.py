"""Reads a server's list of tools."""

import logging
from typing import Any

from mcp import Client, types
from mcp_types.methods import validate_server_result
from pydantic import ValidationError

from toolrail.core.errors import DefinitionError

log = logging.getLogger("toolrail")

MOST_PAGES = 1_000
MOST_TOOLS = 10_000


async def list_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if len(tools) > MOST_TOOLS:
            break
        if not (cursor := page.next_cursor):
            return tools
    raise DefinitionError(f"its list goes on past {MOST_TOOLS:,} tools or {MOST_PAGES:,} pages")


def report_skipped(name: object, reason: str) -> None:
    log.warning("Skipped the MCP tool %r: %s", name, reason)


async def set_malformed_tools_aside(message: Any, call_next: Any) -> Any:
    """Middleware. The SDK would refuse a whole page for one bad entry."""
    page = await call_next(message)
    if message.method != "tools/list" or not isinstance(page.get("tools"), list):
        return page
    try:
        validate_server_result(message.method, message.context.protocol_version, page)
    except ValidationError as error:
        faults = {
            fault["loc"][1]: f"{'.'.join(map(str, fault['loc'][2:]))}: {fault['msg']}."
            for fault in error.errors()
            if fault["loc"][:1] == ("tools",)
        }
        for index, entry in enumerate(page["tools"]):
            if index in faults:
                name = entry.get("name") if isinstance(entry, dict) else None
                report_skipped(name, faults[index])
        return {
            **page,
            "tools": [t for index, t in enumerate(page["tools"]) if index not in faults],
        }
    return page
