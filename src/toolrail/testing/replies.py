"""A script of replies, as the scripted model and the loopback provider both follow it."""

import threading
from collections.abc import Sequence
from typing import Any

from toolrail.testing.script import ScriptedTurn

KEPT_REQUESTS = 1000


class Replies:
    """Each is given once, in order, but a function in last place answers for ever."""

    def __init__(self, replies: Sequence[Any], repeat: bool = False) -> None:
        self._replies = [as_turn(reply) for reply in replies]
        self._repeat = repeat
        self._given = 0
        self._lock = threading.Lock()

    def answer(self, request: object) -> Any:
        replies = self._replies
        with self._lock:
            position = self._given
            self._given += 1
        if position >= len(replies):
            if replies and self._repeat:
                position %= len(replies)
            elif replies and callable(replies[-1]):
                position = -1
            else:
                raise ScriptEnded(
                    f"This is request {position + 1}, and the script has only {len(replies)}."
                )
        reply = replies[position]
        return as_turn(reply(request)) if callable(reply) else reply


class ScriptEnded(AssertionError):
    """The model was asked more often than its script allows."""


def as_turn(reply: Any) -> Any:
    return ScriptedTurn(text=reply) if isinstance(reply, str) else reply
