"""Lists and calls the current engine's tools, for either transport."""

import asyncio
import re
from collections.abc import Awaitable, Callable

from mcp_types import INVALID_PARAMS

from toolrail.core.call import Origin
from toolrail.core.caller import Caller
from toolrail.core.result import Json, Result
from toolrail.core.runs import Run
from toolrail.engine.engine import Engine
from toolrail.engine.route import Route
from toolrail.engine.runtime import Runtime
from toolrail.gateway.calling import KEY_CHARACTERS, ClientOrigin, start_call
from toolrail.gateway.mcp import listing, messages, searching
from toolrail.gateway.mcp.listing import Listed
from toolrail.gateway.mcp.messages import CallRequest
from toolrail.gateway.mcp.output import Output
from toolrail.gateway.retries import Tries, Try
from toolrail.results.data import dump

TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")
_ANY_OUTPUT = Output()


class Tools:
    def __init__(self, engine: Callable[[], Engine], search: bool) -> None:
        self._engine = engine
        self._search = search
        self._known: Runtime | None = None
        self._listed: dict[Route, Listed] = {}
        self.tries = Tries()

    @property
    def runtime(self) -> Runtime:
        runtime = self._engine()._runtime
        if runtime is not self._known:
            self._known, self._listed = runtime, {}
        return runtime

    async def page(self, caller: Caller, cursor: str | None) -> Json | None:
        runtime = self.runtime
        catalog = runtime.catalog_for(Origin(runtime, caller))
        offered = catalog.visible(caller.scopes)
        if not self._search:
            tools = (self._describe(route, runtime) for route in offered.values())
            return await listing.page(tools, cursor, offered)
        if cursor is not None:
            return None
        shown = searching.always_shown(runtime, catalog, caller)
        find, *others = (self._describe(route, runtime).entry(offered) for route in shown)
        return {"tools": [find, searching.CALL_TOOL, *others]}

    def prepare(
        self, request: CallRequest, caller: Caller, is_connected: Callable[[], bool]
    ) -> "Flight":
        runtime = self.runtime
        origin = ClientOrigin(runtime, caller, is_connected)
        flight = Flight(self, runtime, request, origin)
        catalog = runtime.catalog_for(origin)
        if self._search:
            runtime.finder.lend(catalog)
            if request.name == searching.NAME:
                flight.unwrap()
        if flight.refusal is None and (route := catalog.get(flight.name)):
            flight.tool = self._listed.get(route) or self._describe(route, runtime)
        return flight

    def _describe(self, route: Route, runtime: Runtime) -> Listed:
        if route not in self._listed:
            self._listed[route] = Listed(route, runtime)
        return self._listed[route]


class Flight:
    """One call, from its request to its answer."""

    def __init__(self, tools: Tools, runtime: Runtime, request: CallRequest, origin: Origin):
        self.request = request
        self.origin = origin
        self.name = request.name
        self.tool: Listed | None = None
        self.refusal: Result | None = None
        self.is_wrapped = False
        self._arguments: object = request.arguments
        self._tools = tools
        self._runtime = runtime
        self._task: asyncio.Task[object] | None = None
        self._try: Try | None = None
        self._cancelled = False

    @property
    def writes(self) -> bool:
        return self.tool is not None and self.tool.writes

    def unwrap(self) -> None:
        self.is_wrapped = True
        found = searching.unwrap(self.request.arguments)
        if isinstance(found, Result):
            self.refusal = found
        else:
            self.name, self._arguments = found

    async def run(self) -> bytes | None:
        """The answer, or None if the call was cancelled."""
        if self._cancelled:
            return None
        request, tool, key = self.request, self.tool, self.request.meta.get(messages.KEY)
        if key is not None and not (type(key) is str and 0 < len(key) <= KEY_CHARACTERS):
            problem = f"{messages.KEY} must be text of 1 to {KEY_CHARACTERS} characters."
            return messages.error(request.id, INVALID_PARAMS, problem)
        task = self._task = asyncio.current_task()
        sent = self._arguments if type(self._arguments) is str else dump(self._arguments)
        start = self._write if self.writes else self._start
        try:
            result = self.refusal or await start(sent, key)
        except asyncio.CancelledError:
            if self._cancelled and task is not None and not task.uncancel():
                return None
            raise
        finally:
            self._task = None
        if self._cancelled and task is not None:  # a policy swallowed it
            task.uncancel()
        if tool is None and result.error is not None and not self.is_wrapped:
            return messages.error(request.id, INVALID_PARAMS, result.error.message)
        output = _ANY_OUTPUT if tool is None or self.is_wrapped else tool.output
        return messages.answer(request, result, output)

    def cancel(self) -> bool:
        """A read stops, and a started write runs on. False if it was cancelled before."""
        if self._cancelled:
            return False
        self._cancelled = True
        if self._task is not None:
            self._task.cancel()
            if self._try is not None:
                self._try.give_up()
        return True

    async def _write(self, sent: str, key: str | None) -> Result:
        with Try(self._tools.tries, self.origin.owner, self.name, sent) as self._try:
            if key is None:
                await self._try.let_earlier_ones_leave()
            return await self._start(sent, key)

    def _start(self, sent: str, key: str | None) -> Awaitable[Result]:
        runtime, origin, name, meta = self._runtime, self.origin, self.name, self.request.meta
        route = self.tool.route if self.tool else runtime.catalog_for(origin).find(name)
        parent, tracer = meta.get("traceparent"), None
        if type(parent) is str and (trace := TRACEPARENT.fullmatch(parent)):
            origin.run, tracer = Run(origin, trace[1]), runtime.events.tracer
        calling = start_call(runtime, route, name, sent, origin, key)
        return calling if tracer is None else tracer.continued(meta, calling)
