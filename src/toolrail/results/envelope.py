"""Writes a value with what the model should know beside it, within a number of characters."""

from collections.abc import Sequence
from typing import Any

from toolrail.dialects.data import sendable
from toolrail.results.cut import LEAST_ROOM, cut
from toolrail.results.data import dump
from toolrail.results.paths import Steps


class Envelope:
    """`{"degraded": true, "note": …, "handle": …, "result": …}`, less what does not apply."""

    def __init__(self, room: int, degraded: bool, notes: Sequence[str]) -> None:
        self.notes = list(notes)
        self.handle: str | None = None
        self._room = room
        self._degraded = degraded

    def holds(self, length: int) -> bool:
        """Whether a value of this length fits whole."""
        return length + len(self.around("", length)) <= self._room

    def around(self, text: str, length: int | None = None) -> str:
        """`text` is the value's JSON. The note is cut if it crowds a value of `length`."""
        before = '"degraded":true,' if self._degraded else ""
        after = f'"handle":{dump(self.handle)},' if self.handle else ""
        if self.notes:
            free = self._room - len(f'{{{before}"note":,{after}"result":}}')
            wanted = len(text) if length is None else length
            room = max(free - wanted, min(free * 3 // 4, free - LEAST_ROOM))
            before += f'"note":{cut(sendable(" ".join(self.notes)), room)},'
        return f'{{{before}{after}"result":{text}}}' if before or after else text

    def around_cut(self, data: Any, key_fields: Sequence[Steps]) -> str:
        room = self._room - len(self.around("", self._room))
        return self.around(cut(data, room, key_fields))


def clip(text: str, room: int) -> str:
    """Plain text without its middle: advice tends to come last."""
    if len(text) <= room:
        return text
    shown = max(room - len(f" … [{len(text)} of {len(text)} characters left out] … "), 0)
    mark = f" … [{len(text) - shown} of {len(text)} characters left out] … "
    return (text[: shown - shown // 3] + mark + text[len(text) - shown // 3 :])[:room]
