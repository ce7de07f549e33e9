"""What a tool may know about the call that it serves."""

import math
from collections.abc import Sequence
from typing import Any

from toolrail.core.call import Call, Step
from toolrail.core.caller import Caller
from toolrail.core.events import Progress
from toolrail.core.remembered import Remembered, checked_ttl, entry_name, offer


class Context:
    """A tool parameter of this type is filled by the engine and hidden from the model."""

    __slots__ = ("_call",)

    def __init__(self, call: Call) -> None:
        self._call = call

    @property
    def caller(self) -> Caller | None:
        return self._call.origin.caller

    @property
    def deps(self) -> Any:
        """Whatever was passed to `engine.session(deps=...)`."""
        return self._call.origin.deps

    @property
    def session_id(self) -> str | None:
        return self._call.origin.session_id

    @property
    def idempotency_key(self) -> str | None:
        """For a write: the same across its retries, replays and repeats. Send it to the backend."""
        return self._call.idempotency_key

    @property
    def transaction_id(self) -> str | None:
        return self._call.transaction_id

    @property
    def trace_id(self) -> str | None:
        """That of the run which the call is part of, if there is one."""
        run = self._call.current_run()
        return run.id if run else None

    @property
    def history(self) -> Sequence[Step]:
        """In an approval's predicate: the session's writes that took effect, or may have."""
        if self._call.history is None:
            raise RuntimeError("ctx.history is loaded only for Approval(when=...).")
        return self._call.history()

    def total(self, argument: str) -> Any:
        """The sum of an argument over this tool's calls in `history`, without this call."""
        name = self._call.tool.name
        return sum(step.arguments.get(argument) or 0 for step in self.history if step.name == name)

    def resource(self, name: str) -> Any:
        """One of the engine's `resources`, such as a connection pool."""
        if self._call.resources is None:
            raise LookupError(f"There is no resource {name!r}. Pass Engine(resources={{...}}).")
        return self._call.resources(name)

    def remember(
        self,
        name: str,
        value: Any,
        ttl: float | None = None,
        private: bool = False,
        priority: float = 0,
    ) -> None:
        """If this call succeeds, `{ctx_NAME}` stands for `value` in the session's later calls.

        The other arguments are as for the policy `Remember`.
        """
        call = self._call
        name, ttl, encoded = entry_name(name), checked_ttl(ttl), call.succeed(value)
        if not encoded.ok:
            raise ValueError(f"The entry {name!r} must be a value that JSON can hold.")
        if call.origin.session_id is not None:
            offer(call, Remembered(name, encoded.content, ttl, private, priority, call.attempts))

    def charge(self, cost: float) -> None:
        """Report what this call has cost, for budgets. Several reports add up."""
        if not 0 <= cost < math.inf:
            raise ValueError(f"A cost must be zero or more, got {cost!r}.")
        self._call.cost += float(cost)

    def confidence(self, level: float) -> None:
        """Report how sure the tool is of its result, from 0 to 1."""
        if not 0 <= level <= 1:
            raise ValueError(f"A confidence must be from 0 to 1, got {level!r}.")
        self._call.confidence = level

    def progress(
        self, message: str | None = None, done: float | None = None, total: float | None = None
    ) -> None:
        """Report progress on the event stream. It never blocks, and works from a thread."""
        self._call.emit(Progress, message, done, total)
        if listener := self._call.origin.on_progress:
            listener(message, done, total)
