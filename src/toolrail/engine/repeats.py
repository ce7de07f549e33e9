"""Notices a model that makes the same call over and over."""

from collections.abc import Sequence
from typing import NamedTuple

from toolrail.core.call import Call
from toolrail.core.result import Failure, Result
from toolrail.dialects import Reader
from toolrail.engine.runtime import Runtime
from toolrail.engine.scheduler import Step
from toolrail.policies.turn_writes import sent_digest, turn_identity

STOP_AFTER = 3
"""A call that has failed in the same way this often does not run again."""
STOP_SECONDS = 60.0
SAME_RESULTS = 4
"""The model is told once, when a call has given the same result this often."""
CALLS_WATCHED = 256
SESSIONS_WATCHED = 2048

TOOL_FAILED = ("failed", "invalid_result")
REFUSED = ("unknown_tool", "denied", "truncated", "unparsable", "invalid_arguments", "too_large")
"""Such a call never reaches its tool, so there is nothing more to stop."""


class _Streak(NamedTuple):
    times: int
    wording: int
    """A hash of the message. One that changes is progress."""
    stopped_until: float


class Repeats:
    """One session's calls since the model last answered in words, as this process saw them."""

    def __init__(self, runtime: Runtime) -> None:
        self.stops = False
        """Some call may be stopped, so each must be put to `refusal`."""
        self._runtime = runtime
        self._failures: dict[tuple[str, str], _Streak] = {}
        self._results: dict[int, int] = {}
        self._last_turn: object = None
        self._are_counters: bool | None = None

    @staticmethod
    def of(runtime: Runtime, conversation: str) -> "Repeats":
        table = runtime.repeats
        repeats = table.get(conversation)
        if repeats is None:
            if len(table) >= SESSIONS_WATCHED:
                for oldest in list(table)[: SESSIONS_WATCHED // 2]:
                    table.pop(oldest, None)
            repeats = table[conversation] = Repeats(runtime)
        return repeats

    def refusal(self, call: Call, earlier: Sequence[Result]) -> Result | None:
        streak = self._failures.get(self._key(call))
        if streak is None or streak.stopped_until <= self._runtime.clock.monotonic():
            return None
        catalog = self._runtime.catalog
        if any(result.ok and not catalog.is_read(result.name) for result in earlier):
            return None  # that write may have removed the cause
        return call.refuse(
            "skipped",
            f"this same call has failed {streak.times} times in the same way, so repeating it "
            "is stopped. Change the arguments, use another tool, or tell the user.",
        )

    def review(self, reader: Reader, steps: Sequence[Step], results: list[Result]) -> list[str]:
        """Count a turn's calls. A repeated failure says so in its result; the rest are notes."""
        if not results or len(self._results) > CALLS_WATCHED:
            self._results.clear()
        if not results:
            self._forget_failures()
            return []
        # The same ids again are the same turn handed in again, unless they are only counters.
        first, is_new = reader.calls[0], True
        if (turn := (reader.response_id, first.sent_id)) != self._last_turn:
            self._last_turn, self._are_counters = turn, None
        elif self._are_counters is None:
            is_new = self._are_counters = not turn_identity(turn[0], [(turn[1], first.name)])
        else:
            is_new = self._are_counters
        notes, seen = [], self._results
        for position, result in enumerate(results):
            if result.replayed:
                continue
            if result.error is not None:
                results[position] = self._count_failure(steps[position][1], result, result.error)
                continue
            if self._failures:
                route, call = steps[position]
                self._failures.pop(self._key(call), None)
                if route.ordered:
                    self._forget_failures()
            if is_new:
                key = hash((result.name, result.arguments_json, result.content))
                times = seen[key] = seen.get(key, 0) + 1
                if times == SAME_RESULTS:
                    call = steps[position][1]
                    call.notice("repeated", times=times)
                    notes.append(
                        f"You have repeated the same call to {call.name} {times} times, with the "
                        "same result. Unless you are waiting for it to change, use what you have."
                    )
        return notes

    def _count_failure(self, call: Call, result: Result, error: Failure) -> Result:
        stoppable = error.code in TOOL_FAILED
        if error.transient or not (stoppable or error.code in REFUSED):
            return result
        key, wording = self._key(call), hash(error.message.replace(error.reference or "", ""))
        before = self._failures.get(key)
        times = before.times + 1 if before and before.wording == wording else 1
        until = 0.0
        if stoppable and times >= STOP_AFTER:
            until = self._runtime.clock.monotonic() + STOP_SECONDS
        if before is None and len(self._failures) >= CALLS_WATCHED:
            self._forget_failures()
        self._failures[key] = _Streak(times, wording, until)
        self.stops |= until > 0
        if times == 1:
            return result
        call.notice("repeated", times=times)
        return result.replace(
            content=f"{result.content} You have repeated this same call {times} times, and it "
            "failed each time. Stop repeating it: change the arguments, or tell the user."
        )

    def _forget_failures(self) -> None:
        self._failures.clear()
        self.stops = False

    def _key(self, call: Call) -> tuple[str, str]:
        return call.tool.name, sent_digest(call.sent, self._runtime.limits)
