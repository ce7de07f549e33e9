"""A conversation with a model, on behalf of one caller."""

from typing import Any

from toolrail.core.call import Origin
from toolrail.core.caller import Caller
from toolrail.core.events import EventStream
from toolrail.core.result import Json
from toolrail.dialects import Dialect
from toolrail.engine.bridge import run_sync
from toolrail.engine.runtime import Runtime
from toolrail.engine.turn import Turn, TurnRun


class Session:
    """Make one with `Engine.session`."""

    def __init__(self, runtime: Runtime, id: str, caller: Caller | None, deps: Any) -> None:
        self.id = id
        self.caller = caller
        self._runtime = runtime
        self._origin = Origin(runtime, caller, id, deps)

    def schemas(self, dialect: Dialect, *, strict: bool = False) -> list[Json]:
        """What to pass as the provider's `tools`: only those that the caller may use."""
        return self._runtime.catalog.schemas(dialect, strict, self._origin.scopes)

    async def respond(self, response: Any, dialect: Dialect | None = None) -> Turn:
        """Run the calls of one model turn.

        Args:
            response: A body, an assistant message, or a sync or async iterable of stream
                events, as dicts or SDK objects.
            dialect: Needed only if the shape of `response` does not show it.
        """
        return await TurnRun(self._runtime, self._origin).respond(response, dialect)

    def respond_sync(self, response: Any, dialect: Dialect | None = None) -> Turn:
        return run_sync(self.respond(response, dialect), self._runtime)

    def events(self) -> EventStream:
        """This session's events from now on, for `async for`."""
        return EventStream(self._runtime.events, self._origin.conversation)
