"""Proposes strings and numbers that are likely to fit a schema."""

import math
import re
import string
from collections.abc import Iterator
from contextlib import suppress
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
_PIECE = re.compile(
    r"(\((?:\?:|\?P?<\w+>)?|\[\^?(?:\\.|[^]])*]|\\.|.)(?:([*?])|\+|\{(\d{1,4})(?:,\d*)?})?\??"
)
"""One character, class or bracket of a pattern, and how often it must come."""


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
    if "pattern" in node:
        with suppress(re.error, IndexError):  # it is in a dialect that only the validator reads
            for alternative in (0, -1):
                text = _shortest_match(node["pattern"], alternative)
                yield text.ljust(least, text[-1:] or "a")
    yield from (f"{n}example".ljust(least, "x")[:most] for n in range(2, CHOICES))


def _shortest_match(pattern: str, alternative: int) -> str:
    """Takes the same one of each group's alternatives. Lookarounds are beyond it."""
    groups = [[""]]
    for atom, optional, times in _PIECE.findall(pattern):
        if atom[0] == "(":
            groups.append([""])
        elif atom == "|":
            groups[-1].append("")
        elif atom not in ("^", "$"):
            text = groups.pop()[alternative] if atom == ")" else _first_character(atom)
            repeats = min(0 if optional else int(times or 1), CHARACTERS // max(len(text), 1))
            groups[-1][-1] += text * repeats
    return groups[0][alternative][:CHARACTERS]


def _first_character(atom: str) -> str:
    if len(atom) == 1 and atom != ".":
        return atom
    return next((each for each in string.printable if re.fullmatch(atom, each)), "")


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
