"""A call as the model sent it, whole or in fragments."""

import json
from typing import Any

from toolrail.core.result import Json
from toolrail.dialects.data import joined, plain
from toolrail.dialects.readings import Braces, best_reading, parse_object

# Text that keeps closing and reopening is parsed this often, then left until the stream ends.
_EARLY_PARSES = 8


class ModelCall:
    """One client-side function call. It may change for as long as its stream lasts."""

    __slots__ = ("arguments", "cut", "id", "name", "sent_id")

    id: str
    """Unique within the turn: the provider's id, unless that is absent or a repeat."""
    sent_id: str | None
    """The id exactly as the provider sent it."""

    def __init__(self, name: str, arguments: str | Json = "") -> None:
        self.name = name
        self.arguments = arguments
        """Text or an object, not repaired. Empty if there are none."""
        self.cut = False
        """The call must not run, whatever its text looks like. Final once the reader closes."""

    @property
    def blank(self) -> bool:
        arguments = self.arguments
        return isinstance(arguments, str) and not arguments.strip()

    @property
    def whole(self) -> bool:
        """The arguments are a closed object now, so a read may start."""
        arguments = self.arguments
        if self.cut:
            return False
        return not isinstance(arguments, str) or self.blank or parse_object(arguments) is not None

    def settle(self, ended_normally: bool) -> None:
        # Only a normal end tells a call without arguments from one that was cut before them.
        if not ended_normally and self.blank:
            self.cut = True

    def __repr__(self) -> str:
        return f"<ModelCall {self.name} {self.arguments!r:.200}{' cut' if self.cut else ''}>"


class StreamedCall(ModelCall):
    """A call whose arguments arrive over time. Assembly is linear in the length of the text."""

    __slots__ = ("_braces", "_closed", "_parses", "_reading", "_scanned", "is_growing", "pieces")

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._braces = Braces()
        self._parses = 0

    @property
    def arguments(self) -> str | Json:
        return joined(self.pieces) if self._reading is None else self._reading

    @arguments.setter
    def arguments(self, arguments: str | Json) -> None:
        self._reading: str | Json | None = arguments
        self._closed = not isinstance(arguments, str) or (
            bool(arguments) and parse_object(arguments) is not None
        )
        self.pieces: list[str] = []
        self._scanned = 0
        self.is_growing = False
        """A fragment with no closing brace changes nothing but `pieces`."""

    @property
    def whole(self) -> bool:
        return self._closed and not self.cut

    def add(self, text: str) -> bool:
        """Append a non-empty fragment. True if whole arguments came, went or changed."""
        self.pieces.append(text)
        if "}" not in text and self.is_growing:
            return False
        was_closed = self._closed
        self._reading, self._closed = None, False
        if self._parses < _EARLY_PARSES and (was_closed or text.rstrip().endswith("}")):
            unscanned = "".join(self.pieces[self._scanned :])
            self._scanned = len(self.pieces)
            if self._braces.closed_after(unscanned):
                self._parses += 1
                self._reading, self._closed = best_reading(self.pieces)
        self.is_growing = self._reading is None
        return was_closed or self._closed

    def replace(self, arguments: str | Json) -> bool:
        """Take the arguments in full, in place of any fragments. Returns as `add` does."""
        if self._closed and arguments == self._reading:
            return False
        was_closed = self._closed
        self.arguments = arguments
        self._braces = Braces()
        return was_closed or self._closed

    def settle(self, ended_normally: bool) -> None:
        if self._reading is None:
            self._reading, self._closed = best_reading(self.pieces)
        self.is_growing = False
        self._closed |= self.blank
        super().settle(ended_normally)


def as_arguments(value: Any) -> str | Json:
    """Text or an object as it is; any other value as JSON text, for the checker to refuse."""
    if isinstance(value, (str, dict)):
        return value
    return "" if value is None else as_text(value)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    try:
        return "" if value is None else json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):
        # In a list, so that what could not be written faithfully never passes for arguments.
        return json.dumps([plain(value)])
