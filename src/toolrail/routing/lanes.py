"""A score for every tool, side by side in one integer, so that one addition adds them all.

Python adds long integers in C, which gives the speed of an array library without needing one.
"""

import sys
from array import array
from collections.abc import Mapping
from itertools import compress

WIDTH = 4
"""Bytes in a lane."""
LARGEST = 2**31 - 1
"""No score may pass this. The top bit of each lane is kept free for comparing."""

_TOP_BYTE = WIDTH - 1 if sys.byteorder == "little" else 0
_LEVELS = range(128)
_BELOW = [bytes(range(level)) for level in _LEVELS]
_REACHES = [bytes(level) + b"\1" * (256 - level) for level in _LEVELS]


class Lanes:
    def __init__(self, count: int) -> None:
        self.size = count * WIDTH
        self._positions = range(count)
        self._top_bits = self.pack(dict.fromkeys(self._positions, LARGEST + 1))

    def pack(self, scores: Mapping[int, int]) -> int:
        lanes = array("I", bytes(self.size))
        for position, score in scores.items():
            lanes[position] = score
        return int.from_bytes(lanes, sys.byteorder)

    def unpack(self, packed: int) -> bytes:
        return packed.to_bytes(self.size, sys.byteorder)

    def larger(self, first: int, second: int) -> int:
        """The larger score in each lane."""
        wins = ((first | self._top_bits) - second) & self._top_bits
        return second ^ ((first ^ second) & (wins - (wins >> 31)))

    def best(self, packed: int, ceiling: int, k: int) -> list[tuple[int, int]]:
        """The k highest scores above zero, after their positions. None is above `ceiling`."""
        if not packed:
            return []
        # Stretched to fill the lane, a score's top byte tells nearly all of the tools apart.
        stretch = LARGEST // ceiling
        data = self.unpack(packed * stretch)
        scores, tops = memoryview(data).cast("I"), data[_TOP_BYTE::WIDTH]
        level = _highest_level(tops, k)
        if level > 0:
            marks, found, position = tops.translate(_REACHES[level]), [], -1
            while (position := marks.find(1, position + 1)) >= 0:
                found.append(position)
        else:
            found = list(compress(self._positions, scores))
        found.sort(key=scores.__getitem__, reverse=True)
        return [(position, scores[position] // stretch) for position in found[:k]]


def _highest_level(tops: bytes, k: int) -> int:
    """The highest that k of these bytes reach."""
    low, high = 0, len(_LEVELS)
    while high - low > 1:
        middle = (low + high) // 2
        reaching = tops.translate(None, _BELOW[middle])
        if len(reaching) >= k:
            low, tops = middle, reaching
        else:
            high = middle
    return low
