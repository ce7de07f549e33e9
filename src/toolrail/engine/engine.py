"""The front door."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from toolrail.core.call import Origin
from toolrail.core.caller import Caller
from toolrail.core.clock import Clock
from toolrail.core.errors import DefinitionError
from toolrail.core.events import Event, EventStream, Listener
from toolrail.core.limits import Limits
from toolrail.core.result import Json, Result
from toolrail.core.tool import Tool
from toolrail.dialects import Dialect
from toolrail.engine.bridge import run_sync
from toolrail.engine.runtime import Runtime
from toolrail.engine.session import Session


class Engine:
    """Checks and runs tool calls. One engine works from several threads and event loops.

    Args:
        tools: Tools, or plain functions, which count as tools that declare nothing.
        store: A `sqlite:///` or `postgresql://` URL. None keeps state in bounded memory.
        policies: Applied to every tool that they are safe for.
        limits: Bounds on input and output.
        clock: Replace it in tests with `toolrail.testing.FakeClock`.

    Raises:
        DefinitionError: A tool or policy cannot work as written.
    """

    def __init__(
        self,
        tools: Iterable[Callable[..., Any]],
        store: str | None = None,
        *,
        policies: Iterable[object] = (),
        limits: Limits | None = None,
        clock: Clock | None = None,
    ) -> None:
        self._runtime = Runtime(tools, store, tuple(policies), limits or Limits(), clock or Clock())
        self._anonymous = Origin(self._runtime)

    @property
    def tools(self) -> Mapping[str, Tool[..., Any]]:
        return self._runtime.tools

    def schemas(self, dialect: Dialect, *, strict: bool = False) -> list[Json]:
        """What to pass as the provider's `tools`. `Session.schemas` hides what is out of scope."""
        return self._runtime.catalog.schemas(dialect, strict, None)

    def session(
        self, id: str | None = None, caller: Caller | None = None, deps: Any = None
    ) -> Session:
        """Open a conversation. Tools find `deps` on their `Context`."""
        return Session(self._runtime, os.urandom(16).hex() if id is None else str(id), caller, deps)

    async def call(
        self,
        name: str,
        arguments: str | Mapping[str, Any] | None = None,
        caller: Caller | None = None,
        key: str | None = None,
    ) -> Result:
        """Make one call, outside a session. `arguments` is JSON text or a dict."""
        origin = self._anonymous if caller is None else Origin(self._runtime, caller)
        return await self._runtime.call(name, arguments, origin, key)

    def call_sync(
        self,
        name: str,
        arguments: str | Mapping[str, Any] | None = None,
        caller: Caller | None = None,
        key: str | None = None,
    ) -> Result:
        return run_sync(self.call(name, arguments, caller, key), self._runtime)

    def events(self) -> EventStream:
        """Every event from now on, for `async for`."""
        return EventStream(self._runtime.events)

    def subscribe(self, listener: Callable[[Event], object]) -> Listener:
        """Call `listener` with every event, on a thread of its own, until `.close()`."""
        if inspect.iscoroutinefunction(listener):
            raise DefinitionError(
                "A listener is a plain function. Async code reads engine.events()."
            )
        return Listener(self._runtime.events, listener)

    async def aclose(self) -> None:
        """Wait for running writes, deliver queued events, and let go of what is open."""
        await self._runtime.aclose()

    def close(self) -> None:
        run_sync(self.aclose(), self._runtime)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
