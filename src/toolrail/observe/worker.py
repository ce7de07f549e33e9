"""A background thread that exists only while there is work."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

from toolrail.core import faults

T = TypeVar("T")

STRETCH_SECONDS = 0.0002
GIVEN_SECONDS = 0.2


def giving_way(items: Iterable[T]) -> Iterator[T]:
    """Lets other threads run between items, or each step of a write would wait 5 ms for its turn.

    A busy thread keeps what it is given for that long, so there is a limit to the giving.
    """
    left, since = GIVEN_SECONDS, time.monotonic()
    for item in items:
        yield item
        if left > 0 and (now := time.monotonic()) > since + STRETCH_SECONDS:
            time.sleep(0)
            since = time.monotonic()
            left -= since - now


class Worker:
    """Once woken, calls `step` every `seconds` until `is_due` says that nothing is left."""

    def __init__(
        self, name: str, seconds: float, step: Callable[[], object], is_due: Callable[[], bool]
    ) -> None:
        self.asleep = True
        self._name, self._seconds, self._step, self._is_due = name, seconds, step, is_due
        self._lock = threading.Lock()
        self._hurry = threading.Event()

    def wake(self) -> None:
        """Call it after leaving the work where `is_due` finds it."""
        with self._lock:
            if self.asleep:
                with suppress(RuntimeError):  # Python 3.12 starts no thread during shutdown
                    threading.Thread(target=self._serve, name=self._name, daemon=True).start()
                    self.asleep = False

    def hurry(self) -> None:
        """Cut the wait for the next step short."""
        if not self.asleep and not self._hurry.is_set():
            self._hurry.set()

    def _serve(self) -> None:
        while True:
            self._hurry.wait(self._seconds)
            self._hurry.clear()
            try:
                self._step()
            except Exception as error:
                faults.report(f"The thread {self._name} failed", error)
            with self._lock:
                self.asleep = True  # first, so that work that `is_due` misses wakes another thread
                if not self._is_due():
                    return
                self.asleep = False
