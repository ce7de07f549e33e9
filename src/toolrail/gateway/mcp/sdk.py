"""The official SDK's server, which answers all but a well-formed `tools/call`."""

from collections.abc import Callable
from typing import Any, NoReturn

from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp_types import INVALID_PARAMS, ListToolsResult

from toolrail.core.caller import Caller
from toolrail.gateway.mcp.calls import Tools
from toolrail.gateway.mcp.messages import SERVER_INFO

Request = ServerRequestContext[Any]

LIST_LIFE_MS = 10_000
"""How long a client may keep the list of tools, which a reload can change."""


def make_server(tools: Tools, caller_of: Callable[[Request], Caller]) -> Server[Any]:
    async def fill_in_tools(ctx: Request, call_next: Any) -> Any:
        """The SDK's models would hold up the loop for 0.2 ms a tool, at each listing."""
        result = await call_next(ctx)
        if ctx.method != "tools/list":
            return result
        page = await tools.page(caller_of(ctx), (ctx.params or {}).get("cursor") or None)
        if page is None:
            raise MCPError(INVALID_PARAMS, "That cursor is not valid. List the tools afresh.")
        return result | page

    server: Server[Any] = Server(
        SERVER_INFO["name"],
        version=SERVER_INFO["version"],
        on_list_tools=_empty_list,
        on_call_tool=_refuse_call,
        get_tool_input_schema=lambda _: None,
    )
    server.middleware = [fill_in_tools]  # in place of its spans, since the engine has its own
    return server


async def _empty_list(ctx: Request, params: object) -> ListToolsResult:
    return ListToolsResult(tools=[], ttl_ms=LIST_LIFE_MS, cache_scope="private")


async def _refuse_call(ctx: Request, params: object) -> NoReturn:
    raise MCPError(INVALID_PARAMS, "The call has a key twice, or its headers do not fit it.")
