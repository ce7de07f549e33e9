"""One pool of daemon threads for the process. It grows on demand; its users bound their share."""

import os
import threading
from collections.abc import Callable
from contextvars import Context, copy_context
from queue import Empty, SimpleQueue
from typing import Any

from toolrail.core.faults import report

Outcome = tuple[Any, BaseException | None]
"""What a function returned, or what it raised."""
Then = Callable[[Outcome], object]
Inbox = SimpleQueue[tuple[Context, Callable[..., Any], dict[str, Any], Then]]

IDLE_SECONDS = 30
"""A thread that finds others idle beside it ends after this long without work."""

_idle: list[Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def submit(work: Callable[..., Any], keywords: dict[str, Any], then: Then) -> None:
    """Call `work` on a thread, and `then` with its outcome, under this thread's variables."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        thread = threading.Thread(target=_serve, args=(inbox,), name="toolrail-worker", daemon=True)
        try:
            thread.start()
        except RuntimeError as error:  # the system has no thread to give
            then((None, error))
            return
    inbox.put((copy_context(), work, keywords, then))


def _serve(inbox: Inbox) -> None:
    while True:
        try:
            job = inbox.get(timeout=IDLE_SECONDS) if len(_idle) > 1 else inbox.get()
        except Empty:
            try:
                _idle.remove(inbox)
            except ValueError:  # somebody has just taken this thread
                continue
            return
        job[0].run(_do, inbox, job[1], job[2], job[3])
        del job


def _do(inbox: Inbox, work: Callable[..., Any], keywords: dict[str, Any], then: Then) -> None:
    outcome: Outcome
    try:
        outcome = work(**keywords), None
    except BaseException as error:
        outcome = None, error
    # Idle before the answer goes out, so that the caller's next call finds this thread.
    _idle.append(inbox)
    try:
        then(outcome)
    except Exception as error:
        report("A worker thread could not hand back its result", error)
