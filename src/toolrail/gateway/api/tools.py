"""List, search and call tools, and read a result that was cut."""

import asyncio
from base64 import b64decode
from typing import Any

from starlette.responses import Response

from toolrail.core.call import Origin
from toolrail.core.result import Json
from toolrail.engine.catalog import NoRoute
from toolrail.gateway.api import shapes
from toolrail.gateway.api.operations import Operation, Request
from toolrail.gateway.api.results import reply_for
from toolrail.gateway.replies import Reply, not_found
from toolrail.policies.keeping import JSON
from toolrail.store import sessions

UNWATCHED_SECONDS = 0.02
"""How long a read may run on for a client that has left."""


async def list_tools(request: Request) -> Json:
    """List the tools that you may use."""
    return await _described(request, None)


async def search_tools(request: Request) -> Json:
    """Find the best tools for a request, best first."""
    session = request.engine.session(request.query.session, request.caller)
    matches = await session.search_async(request.query.q, request.query.k)
    return await _described(request, [match.name for match in matches])


async def _described(request: Request, only: list[str] | None) -> Json:
    query, runtime = request.query, request.engine._runtime
    session = request.engine.session(query.session, request.caller)
    if query.session is not None and session._pins is not None:
        await session._pins.load()
    catalog, scopes = runtime.catalog_for(session._origin), request.caller.scopes
    if query.dialect is not None:  # a first export of many tools takes a while
        exporting = (query.dialect, query.strict, scopes, only)
        return {"tools": await asyncio.to_thread(catalog.schemas, *exporting)}
    routes = {route.tool.name: route for route in catalog.visible(scopes).values()}
    chosen = routes.values() if only is None else [routes[n] for n in only if n in routes]
    return {
        "tools": [
            {
                "name": route.tool.name,
                "title": route.tool.title,
                "description": route.parameters.description,
                "parameters": route.offered_schema(),
                "effect": route.tool.effect,
                "idempotent": route.tool.idempotent,
                "version": route.tool.version,
            }
            for route in chosen
        ]
    }


async def call_tool(request: Request, name: str) -> Reply:
    """Call a tool. The body is its arguments."""
    engine, caller, key = request.engine, request.caller, request.idempotency_key()
    runtime = engine._runtime
    route = runtime.catalog.find(name)
    if isinstance(route, NoRoute):  # `engine.call` would let a client pick an old version
        return reply_for(await runtime.start(route, name, None, Origin(runtime, caller)))
    if route.ordered and key is None:
        await request.hear_of_disconnects()
    arguments: Any = request.body or b"{}"  # as bytes, so that the engine judges their encoding
    calling = engine.call(name, arguments, caller, key)
    after = 0 if route.ordered else UNWATCHED_SECONDS
    return reply_for(await request.while_connected(calling, after))


async def read_result(request: Request, handle: str) -> Any:
    """Read the whole of a result that was cut, or bytes that were given as a handle."""
    runtime = request.engine._runtime
    owner = Origin(runtime, request.caller).owner
    kept = await runtime.store.run(owner, False, sessions.fetch, handle, owner, runtime.clock.now())
    if kept is None:
        raise not_found("result")
    if kept.media_type == JSON:
        return Reply(kept.text)
    # Never under its own type: a tool's HTML must not run as a page of the gateway.
    headers = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
    return Response(b64decode(kept.text), 200, headers, "application/octet-stream")


CALL = Operation(
    "POST", "/v1/tools/{name:path}", call_tool, shapes.Result, body={"type": "object"}, keyed=True
)
OPERATIONS = (
    CALL,
    Operation("GET", "/v1/tools", list_tools, shapes.Tools, query=shapes.ToolsQuery),
    Operation("GET", "/v1/search", search_tools, shapes.Tools, query=shapes.SearchQuery),
    Operation("GET", "/v1/results/{handle}", read_result, Any, media_type="*/*"),
)
