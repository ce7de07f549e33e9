"""Finds how many calls a service can take at once, from their errors and latency."""

import math
import threading
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from toolrail.core.slots import Slots
from toolrail.policies.ranges import check_duration, check_share

START = 4
"""Starting at the ceiling would fail a whole batch of calls before anything was learnt."""
EVIDENCE = 3
"""Failures beyond the tolerated share that it takes to back off. Fewer may be chance."""
SMALLEST_ROUND = 8
RECENT = 50
FEWEST_RECENT = 10
THROUGHPUT_LOSS = math.log(1.1)
SUDDEN_LOSS = math.log(2)
HOLD_LATENCIES = 60
"""A hold lasts this many times as long as the attempt that led to it, to make up lost time."""


@dataclass(frozen=True, kw_only=True)
class Adaptive:
    """Thresholds for `Concurrency(limit, adaptive=Adaptive(...))`.

    Args:
        errors: Backs off when more than this share of attempts fail.
        serial_p90: Runs one call at a time while P90 latency is over this many seconds and...
        serial_errors: ...more than this share of attempts fail.
        recover: Seconds after which a limit that was too high is tried again, if enough
            successes have not led to that sooner.
    """

    errors: float = 0.03
    serial_p90: float = 5
    serial_errors: float = 0.05
    recover: float = 60

    def __post_init__(self) -> None:
        check_share(self, "errors")
        check_duration(self, "serial_p90")
        check_share(self, "serial_errors")
        check_duration(self, "recover")


class _Round(NamedTuple):
    """Throughput at one limit. It is a logarithm, so that one slow call does not decide it."""

    limit: int
    throughput: float
    variance: float

    @staticmethod
    def measure(limit: int, latencies: list[float]) -> "_Round":
        logs = [math.log(max(latency, 1e-6)) for latency in latencies]
        mean = sum(logs) / len(logs)
        spread = sum((value - mean) ** 2 for value in logs) / (len(logs) - 1)
        return _Round(limit, math.log(limit) - mean, spread / len(logs))

    def is_worse(self, other: "_Round", margin: float) -> bool:
        noise = 2 * math.sqrt(self.variance + other.variance)
        return other.throughput - self.throughput > max(margin, noise)


class Governor:
    """Resizes `slots`: up a step after each good round of calls, and back when that hurts.

    Finding the edge costs failures. So after backing off it holds, until enough calls have
    succeeded to bring those failures down to a third of the tolerated share.
    """

    def __init__(self, settings: Adaptive, slots: Slots) -> None:
        self._settings = settings
        self._slots = slots
        self._lock = threading.Lock()
        self._ceiling = slots.limit
        slots.resize(min(START, slots.limit))
        self._changed_at = -math.inf
        self._trial_began = self._trial_ended = -math.inf
        self._rise = slots.limit
        self._fall = 1
        self._recent: deque[tuple[bool, bool]] = deque(maxlen=RECENT)  # (slow, failed)
        self._excess = 0.0
        """Failures beyond the tolerated share, since there last were none."""
        self._failures = self._attempts = 0
        self._wary = False
        """It has just backed off, perhaps not far enough, so it tolerates less."""
        self._latencies: list[float] = []
        self._best: _Round | None = None
        self._last: _Round | None = None
        self._safe = self._ceiling
        """The limit goes no higher while it holds."""
        self._owed = 0.0
        self._hold_ends = self._recovers_at = -math.inf

    def record(self, started: float, now: float, failed: bool) -> str | None:
        """Take in an attempt that still has its slot. Returns why, if the limit has changed."""
        with self._lock:
            limit = self._slots.limit
            target, reason = self._judge(limit, started, now, failed)
            if target == limit:
                return None
            self._changed_at, self._excess = now, 0.0
            self._failures = self._attempts = 0
            self._latencies.clear()
            if target > limit:
                self._trial_began, self._trial_ended = now, math.inf
            else:
                self._trial_ended = min(self._trial_ended, now)
            self._slots.resize(target)
            return reason

    def was_trial(self, started: float) -> bool:
        """Whether an attempt ran under a raised limit that had not yet lasted a round."""
        return self._trial_began <= started < self._trial_ended

    def _judge(self, limit: int, started: float, now: float, failed: bool) -> tuple[int, str]:
        self._recent.append((now - started > self._settings.serial_p90, failed))
        self._owed -= not failed
        target, reason = limit, ""
        if started < self._changed_at:  # it ran under the limit before this one
            self._owed += failed * self._price
        elif self._has_too_many_errors(failed):
            target, reason = self._back_off(limit, now - started, now), "errors"
        elif not failed and self._slots.used >= limit:  # a limit that is not reached is not tested
            self._latencies.append(now - started)
            if len(self._latencies) >= max(limit, SMALLEST_ROUND):
                target = self._end_round(limit, now)
                reason = "recovery" if target > limit else "latency"
        return (1, "serial") if self._is_swamped() else (target, reason)

    @property
    def _price(self) -> float:
        """The successes that make up for one failure."""
        return 3 / self._settings.errors

    def _is_swamped(self) -> bool:
        count = len(self._recent)
        return (
            count >= FEWEST_RECENT
            and sum(slow for slow, _ in self._recent) > count / 10
            and self._recent_errors() > self._settings.serial_errors
        )

    def _recent_errors(self) -> float:
        return sum(failed for _, failed in self._recent) / len(self._recent)

    def _has_too_many_errors(self, failed: bool) -> bool:
        tolerated = 1 / self._price if self._wary else self._settings.errors
        self._excess = max(0.0, self._excess + failed - tolerated)
        if not self._excess:
            self._failures = self._attempts = 0
        self._failures += failed
        self._attempts += 1
        # At the ceiling it is not feeling for an edge, so chance is the likelier cause.
        return self._excess > EVIDENCE * (2 if self._slots.limit == self._ceiling else 1)

    def _back_off(self, limit: int, latency: float, now: float) -> int:
        if limit == 1:  # load is not the cause, so nothing should slow the way back up
            self._excess, self._recovers_at = 0.0, now
            return 1
        slight = self._wary and self._failures < self._attempts * self._settings.errors * 2
        target = limit - (max(1, limit // 10) if slight else min(self._fall, limit // 2))
        self._fall = 2 * (limit - target)
        self._wary = not slight
        self._owed = max(self._owed, 0) + self._failures * self._price
        self._hold(target, latency, now)
        return target

    def _hold(self, limit: int, latency: float, now: float) -> None:
        self._safe, self._rise = limit, 1
        self._hold_ends = now + HOLD_LATENCIES * latency
        self._recovers_at = now + self._settings.recover

    def _end_round(self, limit: int, now: float) -> int:
        latencies, self._latencies = self._latencies, []
        self._trial_ended = min(self._trial_ended, now)
        this = _Round.measure(limit, latencies)
        last, self._last = self._last, this
        # The first round at a limit misses its slowest calls, so it flatters that limit.
        best = last if last and last.limit == limit else self._best or this
        if limit <= best.limit or this.throughput > best.throughput:
            self._best = this
        if limit > best.limit and this.is_worse(best, THROUGHPUT_LOSS):
            self._hold(best.limit, sum(latencies) / len(latencies), now)
            return max(1, best.limit * 3 // 4)  # the best so far may be past the edge too
        # A sudden slowdown may come from load. Go down for as long as that helps.
        if (limit == best.limit and this.is_worse(best, SUDDEN_LOSS)) or (
            limit < best.limit and best.is_worse(this, THROUGHPUT_LOSS)
        ):
            return max(1, limit * 2 // 3)
        if now >= self._recovers_at or (self._owed <= 0 and now >= self._hold_ends):
            self._safe, self._owed, self._wary = self._ceiling, 0.0, False
        if limit >= self._safe or self._excess or self._recent_errors() > self._settings.errors:
            return limit
        self._fall = min(self._rise, max(1, limit // 4), self._safe - limit)
        self._rise = 2 * self._fall
        return limit + self._fall
