"""Estimates with 95% confidence intervals. Each value is one case's, over all its repeats."""

import math
from collections.abc import Sequence
from typing import NamedTuple

Z = 1.959964
_T = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447}


class Estimate(NamedTuple):
    value: float
    low: float | None
    high: float | None
    cases: int


def proportion(values: Sequence[float]) -> Estimate:
    """Wilson's interval. For values between 0 and 1 it errs on the wide side."""
    count, share = len(values), math.fsum(values) / len(values)
    centre = (share + Z**2 / (2 * count)) / (1 + Z**2 / count)
    half = Z * math.sqrt(share * (1 - share) / count + (Z / (2 * count)) ** 2) / (1 + Z**2 / count)
    low, high = (0 if share == 0 else centre - half), (1 if share == 1 else centre + half)
    return Estimate(share, low, high, count)


def mean(values: Sequence[float]) -> Estimate:
    """Student's interval, for values that are never below zero. One value has none."""
    count, centre = len(values), math.fsum(values) / len(values)
    if count == 1:
        return Estimate(centre, None, None, 1)
    variance = math.fsum((value - centre) ** 2 for value in values) / (count - 1)
    half = _student(count - 1) * math.sqrt(variance / count)
    return Estimate(centre, max(centre - half, 0), centre + half, count)


def _student(freedom: int) -> float:
    """Past the table, Fisher's expansion is within 0.1%."""
    terms = (
        (Z**3 + Z) / 4,
        (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96,
        (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384,
    )
    return _T.get(freedom) or Z + sum(t / freedom**power for power, t in enumerate(terms, 1))
