"""What an engine knows of a call that is for a worker."""

import asyncio
import os
from typing import Any
from weakref import WeakKeyDictionary

from toolrail.arguments import Parameters, parsing
from toolrail.arguments.canonical import canonical_text
from toolrail.core.call import Call
from toolrail.core.errors import Refusal
from toolrail.core.result import Json
from toolrail.results.encode import encode
from toolrail.results.references import exact
from toolrail.runners.temporal.wire import Progress


class Outgoing:
    """The ledger, the runner and `Handle` meet here."""

    def __init__(self) -> None:
        self.job = os.urandom(16).hex()
        self.claimed: str | None = None
        """The arguments that the ledger allows a worker to run."""
        self.activity: str | None = None
        """That of the latest attempt."""
        self.task: asyncio.Future[Any] | None = None
        self.progress: Progress | None = None
        self.has_handle = False
        """Its work goes on when this engine stops waiting for it."""

    def forget(self, task: asyncio.Future[Any]) -> None:
        """A task's exception refers to the call, which would then never be collected."""
        if self.task is task:
            self.task = None


_calls: WeakKeyDictionary[Call, Outgoing] = WeakKeyDictionary()


def outgoing(call: Call) -> Outgoing:
    return _calls.get(call) or _calls.setdefault(call, Outgoing())


def arguments_text(call: Call, parameters: Parameters, may_be_edited: bool) -> str:
    """JSON that a worker will validate into `call.arguments`.

    That is the text as sent, but for what a policy has edited and defaults that were generated.

    Raises:
        Refusal: No JSON gives the edited arguments.
    """
    sent = call.arguments_json or "{}"
    fresh = parameters.check(sent)[0]
    if not (changed := _differing(call.arguments, fresh)):
        return sent
    try:
        data = {name: value for name, value in exact(sent).items() if name not in changed}
        data |= {n: exact(encode(call.arguments[n])) for n in changed if n in call.arguments}
        rebuilt, text, _ = parameters.check(parsing.write(data))
        if not _differing(call.arguments, rebuilt):
            return text
    except Refusal:
        pass
    if may_be_edited:
        raise Refusal(
            "failed",
            f"{', '.join(sorted(changed))} cannot be sent to its worker as a policy has left it. "
            "Try another way or tell the user.",
        )
    return sent  # its validators give something new each time


def _differing(first: Json, second: Json) -> set[str]:
    both = first.keys() & second.keys()
    return (first.keys() ^ second.keys()) | {n for n in both if not _same(first[n], second[n])}


def _same(first: Any, second: Any) -> bool:
    try:
        return (first == second) is True or canonical_text(first) == canonical_text(second)
    except Exception:  # a user's class may do anything
        return False
