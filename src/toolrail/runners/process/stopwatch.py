"""The clock that a process tool's timeout runs on."""

from collections.abc import Callable
from typing import Any

from toolrail.core.clock import Clock, Timer

LEAST_RECHECK = 0.05
PRECISION = 1e-6


class Stopwatch(Clock):
    """Follows another clock, but stands still while it is paused."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.now = clock.now
        self.monotonic = self._read
        # One value, so that another thread never sees half of a change.
        self._state: tuple[float, float | None] = (0.0, None)

    @property
    def paused(self) -> bool:
        return self._state[1] is not None

    @property
    def lost(self) -> float:
        """Seconds spent paused."""
        earlier, since = self._state
        return earlier if since is None else earlier + self.clock.monotonic() - since

    def pause(self) -> None:
        self._state = (self.lost, self.clock.monotonic())

    def resume(self) -> None:
        self._state = (self.lost, None)

    def call_later(self, delay: float, callback: Callable[..., object], *args: Any) -> Timer:
        return _Alarm(self, delay, lambda: callback(*args))

    def _read(self) -> float:
        earlier, since = self._state
        return (self.clock.monotonic() if since is None else since) - earlier


class _Alarm:
    def __init__(self, watch: Stopwatch, delay: float, callback: Callable[[], object]) -> None:
        self._watch = watch
        self._due = watch.monotonic() + delay
        self._callback = callback
        self._timer = watch.clock.call_later(delay, self._check)

    def cancel(self) -> None:
        self._timer.cancel()

    def _check(self) -> None:
        left = self._due - self._watch.monotonic()
        if left < PRECISION:
            self._callback()
        else:
            delay = max(left, LEAST_RECHECK) if self._watch.paused else left
            self._timer = self._watch.clock.call_later(delay, self._check)
