"""A transaction that spans turns."""

import os
from types import TracebackType
from typing import TYPE_CHECKING, Self

from toolrail.core.call import Origin
from toolrail.engine import rollback
from toolrail.engine.bridge import run_sync
from toolrail.engine.runtime import Runtime
from toolrail.store import turns
from toolrail.store.records import TransactionState

if TYPE_CHECKING:
    from toolrail.engine.session import Session


class Transaction:
    """Make one with `Session.transaction`, and use it with `async with` or `with`.

    It is rolled back if the block raises, or if it ends while a write has failed and no later
    call to that tool has succeeded.
    """

    def __init__(self, session: "Session", runtime: Runtime, origin: Origin) -> None:
        self.id = os.urandom(16).hex()
        self.state: TransactionState = "open"
        """After the block: "committed", "undone" or "parked"."""
        self.note: str | None = None
        """What the model is told, with the next turn, of a rollback."""
        self.failures: dict[str, str] = {}
        """The error code of each tool whose latest write has failed."""
        self._session = session
        self._runtime = runtime
        self._origin = origin

    async def __aenter__(self) -> Self:
        if self._session._block is not None or self.state != "open":
            raise RuntimeError("A transaction cannot be nested, or entered twice.")
        if not self._origin.dry_run:
            await rollback.begin(self._runtime, self._origin, self.id, spans_turns=True)
        self._session._block = self
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        self._session._block = None
        if self._origin.dry_run:
            self.state = "committed" if kind is None else "undone"
            return
        reasons = [f"{tool} ended as {code}" for tool, code in self.failures.items()]
        reason = next(iter(reasons), None if kind is None else "the application stopped it")
        runtime, conversation = self._runtime, self._origin.conversation
        wanted: TransactionState = "undoing" if reason else "committed"
        ending = await rollback.end(runtime, self._origin, self.id, wanted, reason)
        self.state, self.note = ending.record.state, ending.note
        if self.note:
            await runtime.store.run(
                conversation, True, turns.add_notes, conversation, [self.note], runtime.terms()
            )

    def __enter__(self) -> Self:
        return run_sync(self.__aenter__(), self._runtime)

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        run_sync(self.__aexit__(kind, error, traceback), self._runtime)
