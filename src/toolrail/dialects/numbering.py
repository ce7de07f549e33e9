"""Which sequence numbers of a stream have come, and which are missing."""

from bisect import bisect_left
from math import inf


class Numbering:
    """Holds only the gaps, so a stream that comes in order costs no memory."""

    __slots__ = ("_ends", "_starts", "highest", "last_missing")

    def __init__(self) -> None:
        self.highest: float = -inf
        self.last_missing: float = -inf
        """The highest number below `highest` that has not come."""
        self._starts: list[float] = []
        self._ends: list[float] = []

    def note(self, number: int) -> bool:
        """Record a number. False if it had come before."""
        if number > self.highest:
            if number > self.highest + 1:
                self._starts.append(self.highest + 1)
                self._ends.append(number - 1)
                self.last_missing = number - 1
            self.highest = number
            return True
        at = bisect_left(self._ends, number)
        if at == len(self._ends) or self._starts[at] > number:
            return False
        sides = ((self._starts[at], number - 1), (number + 1, self._ends[at]))
        gaps = [(start, end) for start, end in sides if start <= end]
        self._starts[at : at + 1] = [start for start, _ in gaps]
        self._ends[at : at + 1] = [end for _, end in gaps]
        self.last_missing = self._ends[-1]  # the gap below the lowest number never closes
        return True

    def unbroken(self, first: int, last: float) -> bool:
        """Whether every number from `first` to `last`, which is at most `highest`, has come."""
        at = bisect_left(self._ends, first)
        return at == len(self._ends) or self._starts[at] > last
