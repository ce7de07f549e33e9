"""Lists and calls the current engine's tools, for either transport."""

import asyncio
import re
from collections.abc import Awaitable, Callable

from mcp_types import INVALID_PARAMS

from toolrail.core.call import Origin
from toolrail.core.caller import Caller
from toolrail.core.result import Json, Result
from toolrail.core.runs import Run
from toolrail.core.tasks import pause
from toolrail.engine.engine import Engine
from toolrail.engine.route import Route
from toolrail.engine.runtime import Runtime
from toolrail.gateway.mcp import listing, messages, searching
from toolrail.gateway.mcp.listing import Listed
from toolrail.gateway.mcp.messages import CallRequest
from toolrail.gateway.mcp.output import Output
from toolrail.results.data import dump

PASSES_TO_NOTICE = 4
"""Passes of the loop between a connection's end and the cancelling of its call."""
KEY_CHARACTERS = 255
TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")
_ANY_OUTPUT = Output()


class Tools:
    def __init__(self, engine: Callable[[], Engine], search: bool) -> None:
        self._engine = engine
        self._search = search
        self._known: Runtime | None = None
        self._listed: dict[Route, Listed] = {}
        self.writes: set[Flight] = set()
        self.leaving: dict[Flight, asyncio.Future[None]] = {}
        """Writes whose client has left, until the ledger knows that."""

    @property
    def runtime(self) -> Runtime:
        runtime = self._engine()._runtime
        if runtime is not self._known:
            self._known, self._listed = runtime, {}
        return runtime

    def page(self, caller: Caller, cursor: str | None) -> Json | None:
        runtime = self.runtime
        catalog = runtime.catalog_for(Origin(runtime, caller))
        if not self._search:
            routes = catalog.visible(caller.scopes).values()
            return listing.page((self._describe(route, runtime) for route in routes), cursor)
        if cursor is not None:
            return None
        shown = searching.always_shown(runtime, catalog, caller)
        find, *others = (self._describe(route, runtime).entry for route in shown)
        return {"tools": [find, searching.CALL_TOOL, *others]}

    def prepare(self, request: CallRequest, caller: Caller) -> "Flight":
        runtime = self.runtime
        origin = Origin(runtime, caller)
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
        try:
            result = self.refusal or await (self._write(key) if self.writes else self._start(key))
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
            if self.writes:
                self._tools.leaving[self] = self._task.get_loop().create_future()
        return True

    async def _write(self, key: str | None) -> Result:
        """A retry must not reach the ledger before the news that its first try was given up."""
        writes, leaving = self._tools.writes, self._tools.leaving
        writes.add(self)
        try:
            if len(writes) > 1:
                for _ in range(PASSES_TO_NOTICE):
                    await pause()
                if earlier := [end for each, end in leaving.items() if self._may_repeat(each)]:
                    await asyncio.wait(earlier)
            return await self._start(key)
        finally:
            writes.remove(self)
            if end := leaving.pop(self, None):
                end.set_result(None)

    def _may_repeat(self, other: "Flight") -> bool:
        return other.name == self.name and other.origin.owner == self.origin.owner

    def _start(self, key: str | None) -> Awaitable[Result]:
        parent = self.request.meta.get("traceparent")
        if type(parent) is str and (trace := TRACEPARENT.fullmatch(parent)):
            self.origin.run = Run(self.origin, trace[1])
            if (tracer := self._runtime.events.tracer) is not None:
                return tracer.continued(self.request.meta, self._call(key))
        return self._call(key)

    def _call(self, key: str | None) -> Awaitable[Result]:
        runtime, origin, name, sent = self._runtime, self.origin, self.name, self._arguments
        arguments = sent if type(sent) is str else dump(sent)
        if self.tool is None:  # even "refund@1.0.0": a client does not get to pick a version
            route = runtime.catalog_for(origin).find(name)
            return runtime.start(route, name, arguments, origin)
        if runtime.versions is not None:
            return runtime.versions.call(name, arguments, origin, key)
        return runtime.start(self.tool.route, name, arguments, origin, key)
