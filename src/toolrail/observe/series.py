"""What has been counted for one tool since the observer last collected it."""

from typing import Any

from toolrail.core.call import Call
from toolrail.core.result import Result
from toolrail.core.tool import Tool
from toolrail.observe.fields import Declarations, Fields
from toolrail.observe.tally import Key, Labels, Tally

EMPTY = frozenset(("", "[]", "{}", '""', "null"))
VALUES_PER_ROUND = 25
"""Calls whose argument values are looked at, between two collections."""
_ANOMALIES = {"result_invalid": "invalid", "result_filled": "filled", "result_cut": "cut"}
_ARGUMENT_FAULTS = ("invalid_arguments", "unparsable")


class Allowance:
    """How many more ordinary calls or runs may be kept in detail."""

    def __init__(self, per_minute: float, now: float) -> None:
        self.left = self._most = max(per_minute, 1) if per_minute else 0
        self._per_second, self._at = per_minute / 60, now

    def take(self, now: float) -> bool:
        if now > self._at:
            self.left = min(self.left + (now - self._at) * self._per_second, self._most)
            self._at = now
        if granted := self.left >= 1:
            self.left -= 1
        return granted


class Series:
    def __init__(self, key: Key, declarations: Declarations, allowance: Allowance) -> None:
        self.key = key
        self.tool: Tool[..., Any] | None = None
        self.declarations = declarations
        self.allowance = allowance
        self.seconds: list[float] = []
        """Of every call. Appending needs no lock."""
        self.wanted = True
        """The next ordinary call is of use beyond its time."""
        self.values_left = VALUES_PER_ROUND
        self.tally = Tally()
        """Whatever is out of the ordinary. It is under the observer's lock, like the rest."""
        self._field_labels, self._repair_labels, self._code_labels = Labels(), Labels(), Labels()

    @property
    def fields(self) -> Fields:
        return self.declarations.fields(self.key)

    def count(self, call: Call, result: Result, now: float) -> None:
        tally = self.tally
        if error := result.error:
            tally.count(f"error:{self._code_labels(error.code)}")
            if error.code in _ARGUMENT_FAULTS:
                for label in set(map(self.fields.label, error.fields)):
                    tally.count(f"field:{self._field_labels(label)}")
        elif result.degraded:
            tally.count("anomaly:degraded")
        elif len(result.content) < 5 and result.content in EMPTY and not call.tool.writes:
            tally.count("anomaly:empty")
        for kind in result.repairs:
            tally.count(f"repair:{self._repair_labels(kind)}")
        if call.attempts > 1:
            tally.count("retries", call.attempts - 1)
        if call.cost:
            tally.count("cost", call.cost)
        if result.replayed:
            tally.count("replays")
        for _, kind, details in call.marks:
            if kind in _ANOMALIES:
                tally.count(f"anomaly:{_ANOMALIES[kind]}")
            elif kind == "cache":
                tally.count("cache:miss" if details.get("outcome") == "miss" else "cache:hit")
            elif kind == "breaker_closed":
                tally.note(kind, now)
            elif kind in ("breaker_opened", "breaker_refused"):
                wait = details.get("seconds") or details.get("retry_after") or 0
                tally.note("breaker_opened", now)
                tally.note("breaker_until", now + wait)

    def collect(self) -> tuple[Tally, list[float]]:
        """Take what has been counted, and the times that go with it."""
        tally, self.tally = self.tally, Tally()
        seconds = self.seconds[:]
        del self.seconds[: len(seconds)]  # other threads may be appending
        self.wanted, self.values_left = True, VALUES_PER_ROUND
        return tally, seconds
