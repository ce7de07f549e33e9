"""Stop calling a service that keeps failing, and find out when it is back."""

import math
import threading
from collections import OrderedDict, deque
from dataclasses import KW_ONLY, dataclass
from typing import Any

from toolrail.core.call import Call, Handler, Policy
from toolrail.core.clock import Clock
from toolrail.core.result import Result
from toolrail.core.tool import Tool
from toolrail.policies.base import BuiltIn, Host, Stage
from toolrail.policies.health import has_failed, turn_away
from toolrail.policies.ranges import check_count, check_duration, check_share

STREAK_ENDS_KEPT = 4096
SLICES = 10
"""The window of the error rate moves on in this many steps."""


@dataclass(frozen=True)
class Breaker(BuiltIn):
    """Refuses calls for a while once a tool's transient failures pile up. On by default.

    Args:
        failures: Opens after this many failed attempts in a row. With None and no `rate`,
            the breaker is off.
        reset: Seconds that it stays open, before one call is let through as a probe.
        rate: Also opens when this share of the attempts in `window` have failed.
        window: Seconds that `rate` looks back.
        minimum: Attempts that the window must hold before `rate` applies.
    """

    stage = Stage.BREAKER

    failures: int | None = 15
    reset: float = 30
    _: KW_ONLY
    rate: float | None = None
    window: float = 60
    minimum: int = 20

    def __post_init__(self) -> None:
        check_duration(self, "reset")
        check_duration(self, "window")
        check_count(self, "minimum")
        if self.failures is not None:
            check_count(self, "failures")
        if self.rate is not None:
            check_share(self, "rate")

    def attach(self, tool: Tool[..., Any], host: Host) -> Policy | None:
        if self.failures is None and self.rate is None:
            return None
        local = _Circuit(self, host.clock).run
        if host.redis is None:
            return local
        from toolrail.policies.shared.breaker import SharedCircuit

        return SharedCircuit(self, local, tool, host).run


def shut_out(call: Call, wait: float) -> Result:
    call.notice("breaker_refused", retry_after=wait)
    return turn_away(call, "unavailable", "the service behind it keeps failing", wait)


class _Streaks:
    """Failures in a row, in the order that the attempts started.

    In the order that they end, failures that are quicker or slower than successes come in
    bunches, and a busy service that mostly works would look as if it were down.
    """

    def __init__(self) -> None:
        # (first, last, failures), under the numbers of its first and last attempts
        self._by_end: OrderedDict[int, tuple[int, int, int]] = OrderedDict()

    def add(self, number: int, failed: bool) -> tuple[int, int]:
        """Join an attempt to its neighbours. Returns the streak's last attempt and failures."""
        ends, alone = self._by_end, (number, number, 0)
        first, _, before = ends.pop(number - 1, alone)
        _, last, after = ends.pop(number + 1, alone)
        failures = before + failed + after
        ends[first] = ends[last] = (first, last, failures)
        while len(ends) > STREAK_ENDS_KEPT:
            ends.popitem(last=False)
        return last, failures


class _Tally:
    """The attempts and failures of the last `seconds`."""

    def __init__(self, seconds: float) -> None:
        self.attempts = self.failures = 0
        self._width = seconds / SLICES
        self._slices: deque[list[int]] = deque()  # [index, attempts, failures]

    def add(self, failed: bool, now: float) -> None:
        slices, index = self._slices, int(now / self._width)
        while slices and slices[0][0] <= index - SLICES:
            _, attempts, failures = slices.popleft()
            self.attempts -= attempts
            self.failures -= failures
        if not slices or slices[-1][0] != index:
            slices.append([index, 0, 0])
        slices[-1][1] += 1
        slices[-1][2] += failed
        self.attempts += 1
        self.failures += failed


class _Circuit:
    """One tool's breaker. Attempts are numbered as they start."""

    def __init__(self, settings: Breaker, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._lock = threading.RLock()
        self._started = self._last_good = 0
        self._probing = False
        self._close()

    def _close(self) -> None:
        self._open_until: float | None = None
        # Attempts up to this one say nothing about the service as it is now.
        self._stale = self._ended = self._started
        self._streaks = _Streaks()
        self._tally = _Tally(self._settings.window) if self._settings.rate else None

    async def run(self, call: Call, proceed: Handler) -> Result:
        if self._open_until is not None:
            return await self._probe(call, proceed)
        # The interpreter cannot switch threads within this line, so it needs no lock.
        number = self._started = self._started + 1
        before = call.attempts
        try:
            result = await proceed(call)
        except BaseException as error:
            self._record(number, call, before, error)
            raise
        if result.error is not None or self._tally is not None:
            self._record(number, call, before, result)
        elif number > self._last_good:
            self._last_good = number
        return result

    def _record(self, number: int, call: Call, before: int, ending: Result | BaseException) -> None:
        failed = has_failed(call, before, ending)
        with self._lock:
            if self._open_until is not None or number <= self._stale:
                return
            in_a_row = self._too_many_in_a_row(number, failed)
            if self._too_many_in_window(failed) or in_a_row:
                self._open(call)

    def _too_many_in_a_row(self, number: int, failed: bool | None) -> bool:
        if failed is False:
            self._last_good = max(self._last_good, number)
            return False
        last, failures = self._streaks.add(number, bool(failed))
        return failures >= (self._settings.failures or math.inf) and last > self._last_good

    def _too_many_in_window(self, failed: bool | None) -> bool:
        tally, rate = self._tally, self._settings.rate
        if tally is None or rate is None:
            return False
        self._ended += 1
        if failed is None:
            return False
        tally.add(failed, self._clock.monotonic())
        # Those still running get the benefit of the doubt, since failures tend to end first.
        attempts = tally.attempts + self._started - self._ended
        return tally.attempts >= self._settings.minimum and tally.failures / attempts >= rate

    def _open(self, call: Call) -> None:
        self._open_until = self._clock.monotonic() + self._settings.reset
        call.notice("breaker_opened", seconds=self._settings.reset)

    async def _probe(self, call: Call, proceed: Handler) -> Result:
        with self._lock:
            if self._open_until is None:  # another thread's probe has just closed it
                wait = None
            elif self._probing:
                wait = min(self._settings.reset, call.tool.timeout)
            else:
                wait = self._open_until - self._clock.monotonic()
                self._probing = wait <= 0
        if wait is None:
            return await self.run(call, proceed)
        if wait > 0:
            return shut_out(call, wait)
        before = call.attempts
        try:
            call.notice("breaker_probing")
            result = await proceed(call)
        except BaseException as error:
            self._end_probe(call, has_failed(call, before, error))
            raise
        self._end_probe(call, has_failed(call, before, result))
        return result

    def _end_probe(self, call: Call, failed: bool | None) -> None:
        with self._lock:
            self._probing = False
            if failed:
                self._open(call)
            elif failed is not None:
                self._close()
                call.notice("breaker_closed")
