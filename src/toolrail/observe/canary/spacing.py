"""Chooses the calls of a session that the tests may take to be independent.

A model that asks for a missing item tends to ask again, and a user with large queries has many. So
calls are skipped, but never for their own outcome: that would bias the rates.
"""

from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass

GAP = 10
"""Calls that are skipped at first. It doubles each time."""
SESSIONS_KEPT = 10_000


@dataclass(slots=True)
class _Gap:
    left: int = 0
    next: int = GAP

    def is_over(self) -> bool:
        self.left -= 1
        return self.left < 0

    def begin(self) -> None:
        self.left, self.next = self.next, self.next * 2


class Spacing:
    def __init__(self) -> None:
        self._gaps: OrderedDict[Hashable, tuple[_Gap, _Gap]] = OrderedDict()

    def admits(self, session: Hashable, failed: bool) -> tuple[bool, bool]:
        """Whether the next call of a session counts in the test of success, and of latency."""
        gaps = self._gaps.pop(session, None) or (_Gap(), _Gap())
        after_failure, after_timing = self._gaps[session] = gaps
        if len(self._gaps) > SESSIONS_KEPT:
            self._gaps.popitem(last=False)
        if is_tried := after_failure.is_over():
            if failed:
                after_failure.begin()
            else:
                after_failure.next = GAP
        if is_timed := after_timing.is_over():
            after_timing.begin()
        return is_tried, is_timed
