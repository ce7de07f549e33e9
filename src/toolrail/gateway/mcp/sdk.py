"""The official SDK's server, which answers all but a well-formed `tools/call`."""

from collections.abc import Callable
from typing import Any, NoReturn

from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp_types import INVALID_PARAMS, ListToolsResult, PaginatedRequestParams

from toolrail.core.caller import Caller
from toolrail.gateway.mcp.calls import Tools
from toolrail.gateway.mcp.messages import SERVER_INFO

Request = ServerRequestContext[Any]

LIST_LIFE_MS = 10_000
"""How long a client may keep the list of tools, which a reload can change."""


def make_server(tools: Tools, caller_of: Callable[[Request], Caller]) -> Server[Any]:
    async def list_tools(ctx: Request, params: PaginatedRequestParams | None) -> ListToolsResult:
        page = tools.page(caller_of(ctx), (params and params.cursor) or None)
        if page is None:
            raise MCPError(
                INVALID_PARAMS, "The cursor is not valid. List the tools from the start."
            )
        caching = {"ttlMs": LIST_LIFE_MS, "cacheScope": "private"}
        return ListToolsResult.model_validate(page | caching)

    async def refuse_call(ctx: Request, params: object) -> NoReturn:
        raise MCPError(INVALID_PARAMS, "The request or its headers are malformed.")

    server: Server[Any] = Server(
        SERVER_INFO["name"],
        version=SERVER_INFO["version"],
        on_list_tools=list_tools,
        on_call_tool=refuse_call,
        get_tool_input_schema=lambda _: None,
    )
    server.middleware.clear()  # its spans: the engine has its own
    return server
