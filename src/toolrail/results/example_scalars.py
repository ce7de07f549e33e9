"""Proposes strings and numbers that are likely to fit a schema."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from toolrail.core.result import Json

CHOICES = 50
"""How many different values are proposed, for arrays whose items must differ."""
CHARACTERS = 10_000

# Reserved names and addresses, so that an example leads nowhere if it is used.
_FORMATS = {
    "date-time": "{year}-01-01T00:00:00Z",
    "date": "{year}-01-01",
    "time": "00:{n:02}:00Z",
    "duration": "PT{n}S",
    "email": "user{n}@example.com",
    "hostname": "host{n}.example.com",
    "ipv4": "192.0.2.{n}",
    "ipv6": "2001:db8::{n}",
    "uri": "https://example.com/{n}",
    "iri": "https://example.com/{n}",
    "url": "https://example.com/{n}",
    "uuid": "00000000-0000-4000-8000-{n:012}",
    "uuid4": "00000000-0000-4000-8000-{n:012}",
    "json-pointer": "/{n}",
    "relative-json-pointer": "{n}",
}
_FOR_PATTERNS = ("1", "a", "A")


def proposals(kind: str, node: Json) -> Iterator[Any]:
    if kind == "string":
        return _strings(node)
    if kind in ("integer", "number"):
        return _numbers(node, kind == "integer")
    return iter((True, False) if kind == "boolean" else (None,))


def _strings(node: Json) -> Iterator[str]:
    least = int(min(node.get("minLength", 0), CHARACTERS))
    most = int(node.get("maxLength", CHARACTERS))
    if template := _FORMATS.get(node.get("format", "").removeprefix("idn-")):
        yield from (template.format(n=n + 1, year=2000 + n) for n in range(CHOICES))
    yield "example".ljust(least, "x")[:most]
    if "pattern" in node:  # it is not read: runs of one character fit the commonest
        yield from (each * n for n in range(1, CHOICES) for each in _FOR_PATTERNS)
    yield from (f"{n}example".ljust(least, "x")[:most] for n in range(2, CHOICES))


def _numbers(node: Json, whole: bool) -> Iterator[float]:
    low = max(_bounds(node, "minimum", "exclusiveMinimum"), default=None)
    high = min(_bounds(node, "maximum", "exclusiveMaximum"), default=None)
    step = Fraction(str(node.get("multipleOf", 1)))
    if whole:
        step = Fraction(step.numerator)
    start = Fraction(1) if low is None else max(low, Fraction(1))
    start = start if high is None else min(start, high)
    nearest = math.ceil(start / step)
    found = [(nearest + sign * n) * step for n in range(CHOICES) for sign in (1, -1)]
    if low is not None and high is not None and not whole:
        found.append((low + high) / 2)
    for number in found:
        if (low is None or low <= number) and (high is None or number <= high):
            yield int(number) if number.denominator == 1 else float(number)


def _bounds(node: Json, *keywords: str) -> list[Fraction]:
    # In draft 4 the exclusive ones are booleans.
    return [Fraction(str(node[k])) for k in keywords if type(node.get(k)) in (int, float)]
