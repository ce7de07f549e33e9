"""What a tool may know about the call that it serves."""

import math
from typing import Any

from toolrail.core.call import Call
from toolrail.core.caller import Caller
from toolrail.core.events import Progress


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
