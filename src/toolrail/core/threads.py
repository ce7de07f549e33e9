"""One pool of daemon threads for the process. It grows on demand; its users bound their share."""

import os
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from toolrail.core.faults import report

T = TypeVar("T")
Inbox = SimpleQueue[tuple[Callable[[], Any], Callable[[Any], object]]]
Outcome = tuple[Any, BaseException | None]
"""What a function returned, or what it raised."""

IDLE_SECONDS = 30

_idle: list[Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def outcome_of(function: Callable[..., Any], keywords: dict[str, Any]) -> Outcome:
    try:
        return function(**keywords), None
    except BaseException as error:
        return None, error


def submit(work: Callable[[], T], then: Callable[[T], object]) -> None:
    """Call `work` on a thread, then `then` with what it returned. Neither may raise."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="toolrail-worker", daemon=True).start()
    inbox.put((work, then))


def _serve(inbox: Inbox) -> None:
    while True:
        try:
            work, then = inbox.get(timeout=IDLE_SECONDS)
        except Empty:
            try:
                _idle.remove(inbox)
            except ValueError:  # somebody has just taken this thread
                continue
            return
        value = work()
        # Idle before the answer goes out, so that the caller's next call finds this thread.
        _idle.append(inbox)
        try:
            then(value)
        except Exception as error:
            report("A worker thread could not hand back its result", error)
        del work, then, value
