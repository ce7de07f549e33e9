"""The inside of an engine: its compiled tools, and what it lends to calls and policies."""

import os
import threading
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any, TypeVar

from toolrail.arguments import Parameters, compile_parameters
from toolrail.core import faults
from toolrail.core.call import Call, Origin
from toolrail.core.clock import Clock
from toolrail.core.errors import DefinitionError, Refusal
from toolrail.core.events import Events, Preparing
from toolrail.core.limits import Limits
from toolrail.core.result import Result
from toolrail.core.tasks import Background
from toolrail.core.tool import Tool
from toolrail.engine import chain
from toolrail.engine.catalog import Catalog
from toolrail.engine.route import Route
from toolrail.results.encode import encode
from toolrail.store import open_store

T = TypeVar("T")

STRAGGLER_SECONDS = 1.0
"""How long closing waits for tools that have already timed out."""


class Runtime:
    def __init__(
        self,
        tools: Iterable[Callable[..., Any]],
        store: str | None,
        policies: Sequence[object],
        limits: Limits,
        clock: Clock,
    ) -> None:
        self.clock = clock
        self.limits = limits
        self.store = open_store(store, clock)
        self.events = Events()
        self.background = Background()
        self.stragglers = Background()
        self._lock = threading.RLock()
        self._shared: dict[Hashable, Any] = {}
        self._closers: list[Callable[[], Awaitable[object]]] = []
        self._call_ids = map(f"call_{os.urandom(4).hex()}_".__add__, map(str, count(1)))
        for policy in policies:
            chain.check_shape(policy, "The engine")
        chain.check_no_repeats(policies, "The engine")
        self.tools: Mapping[str, Tool[..., Any]] = _by_name(tools)
        self.catalog = Catalog(
            [Route(tool, chain.choose(tool, policies), self) for tool in self.tools.values()]
        )

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            if key not in self._shared:
                self._shared[key] = make()
            found: T = self._shared[key]
        return found

    def on_close(self, close: Callable[[], Awaitable[object]]) -> None:
        self._closers.append(close)

    def parameters(self, tool: Tool[..., Any]) -> Parameters:
        return self.shared(tool, lambda: compile_parameters(tool, self.limits))

    def call(
        self, name: str, arguments: object, origin: Origin, key: str | None = None
    ) -> Awaitable[Result]:
        route = self.catalog.find(name)
        call = Call(next(self._call_ids), name, route.tool, arguments, origin)
        if key is not None:
            call.key = key
        if self.events.subscriptions:
            call.emit(Preparing)
        return route.run(call)

    def succeed(self, call: Call, value: Any) -> Result:
        try:
            return call.answer(value, encode(value))
        except Refusal as refusal:
            reference = faults.report(f"The tool {call.tool.name} returned a bad value", refusal)
            outcome = "took effect, so do not repeat it," if call.tool.writes else "ran,"
            return call.fail(
                refusal.code,
                f"{call.name} {outcome} but it returned {refusal.message} (reference {reference}).",
                fields=refusal.fields,
                reference=reference,
            )

    async def aclose(self) -> None:
        await self.background.drain()
        await self.stragglers.drain(STRAGGLER_SECONDS)
        await self.background.drain()  # what the stragglers' results have set off
        for close in reversed(self._closers):
            try:
                await close()
            except Exception as error:
                faults.report("Closing a part of the engine failed", error)
        await self.store.aclose()
        await self.events.aclose()


def _by_name(tools: Iterable[Callable[..., Any]]) -> dict[str, Tool[..., Any]]:
    if not isinstance(tools, Iterable) or isinstance(tools, str | Mapping):
        raise DefinitionError("Engine takes a list of tools, as in Engine([first, second]).")
    named: dict[str, Tool[..., Any]] = {}
    for given in tools:
        tool = given if isinstance(given, Tool) else Tool(given)
        if tool.name in named:
            raise DefinitionError(
                f'Two tools are named {tool.name!r}. Rename one with @tool(name="...").'
            )
        named[tool.name] = tool
    return named
