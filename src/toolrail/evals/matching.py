"""Compares a value with what a case expects of it."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from toolrail.core.result import Json

ABSENT: Any = type("Absent", (), {})()
SHOWN = 120
"""Characters of a value that a mismatch quotes."""
_FORMS = {
    "$exact": "any value",
    "$one_of": "a list of values",
    "$range": "[least, greatest], with null for no bound",
    "$pattern": "a regular expression",
    "$ignore": "true",
}
_NUMERAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]{1,4})?")
"""As in JSON, so that a code such as "0123" is no number."""


class Mismatch(NamedTuple):
    path: str
    message: str


class Rules(NamedTuple):
    closed: bool
    """An object may have no field but those expected."""
    numerals: bool
    """A number equals the text that spells it, as a decimal argument may be sent either way."""
    in_lists: bool = False
    """What is expected of one value may be true of any item of a list."""


ARGUMENTS = Rules(closed=True, numerals=True)
SOME_ARGUMENTS = Rules(closed=False, numerals=True)
FORBIDDEN = Rules(closed=False, numerals=True, in_lists=True)
RESULT = Rules(closed=False, numerals=False)


def checked(expected: Any) -> Any:
    """Raises ValueError if a matcher in it is malformed."""
    if isinstance(expected, list):
        for item in expected:
            checked(item)
    elif isinstance(expected, dict):
        if not any(key.startswith("$") for key in expected):
            checked(list(expected.values()))
            return expected
        name, given = next(iter(expected.items()))
        if len(expected) > 1 or name not in _FORMS:
            raise ValueError(
                f"{', '.join(expected)} is not a matcher. Use one alone of {', '.join(_FORMS)}; "
                "data with such a key goes inside $exact"
            )
        if not _is_well_formed(name, given):
            raise ValueError(f"{name} takes {_FORMS[name]}")
    return expected


def _is_well_formed(name: str, given: Any) -> bool:
    if name == "$one_of":
        return isinstance(given, list) and bool(checked(given))
    if name == "$range":
        if not isinstance(given, list) or len(given) != 2:
            return False
        bounds = [bound for bound in given if bound is not None]
        return all(type(bound) in (int, float) for bound in bounds) and bounds == sorted(bounds)
    if name == "$pattern":
        try:
            return bool(re.compile(given))
        except (re.error, TypeError):
            return False
    return name == "$exact" or given is True


def literal(data: Json) -> Json:
    """An expectation of these very fields, whatever keys their values have."""
    return {
        key: {"$exact": value} if '"$' in json.dumps(value) else value
        for key, value in data.items()
        if not key.startswith("$")
    }


def fits(expected: Any, actual: Any, rules: Rules) -> bool:
    return next(mismatches(expected, actual, rules, ""), None) is None


def fits_call(pattern: Json | None, sent: Json, defaults: Json, rules: Rules) -> bool:
    """Sending a default and leaving it out are the same call."""
    least = {name: v for name, v in sent.items() if name not in defaults or v != defaults[name]}
    return any(fits(pattern or {}, each, rules) for each in (sent, defaults | sent, least))


def fields_in(pattern: Json) -> Iterator[str]:
    """The names of the arguments that it speaks of."""
    for inner in pattern.get("$one_of", [pattern.get("$exact")]):
        yield from fields_in(inner) if isinstance(inner, dict) else ()
    yield from (name for name in pattern if not name.startswith("$"))


def mismatches(
    expected: Any, actual: Any, rules: Rules, path: str, exact: bool = False
) -> Iterator[Mismatch]:
    may_be_an_item = rules.in_lists and isinstance(actual, list) and not exact
    if may_be_an_item and any(fits(expected, item, rules) for item in actual):
        return
    if isinstance(expected, dict):
        name = next(iter(expected), "")
        if name in _FORMS and not exact:
            yield from _by_matcher(name, expected[name], actual, rules, path)
            return
        if isinstance(actual, dict):
            for key, inner in expected.items():
                yield from mismatches(inner, actual.get(key, ABSENT), rules, f"{path}.{key}", exact)
            for key, value in actual.items() if rules.closed or exact else ():
                if key not in expected and (exact or value is not None):
                    yield Mismatch(f"{path}.{key}", f"expected nothing, got {shown(value)}")
            return
    elif isinstance(expected, list):
        if isinstance(actual, list) and len(actual) == len(expected):
            for index, (inner, item) in enumerate(zip(expected, actual, strict=True)):
                yield from mismatches(inner, item, rules, f"{path}[{index}]", exact)
            return
    elif _are_equal(expected, actual, rules.numerals and not exact):
        return
    yield Mismatch(path, f"expected {shown(expected)}, got {shown(actual)}")


def _by_matcher(name: str, given: Any, actual: Any, rules: Rules, path: str) -> Iterator[Mismatch]:
    if name == "$exact":
        yield from mismatches(given, actual, rules, path, exact=True)
        return
    if name == "$one_of":
        wanted, holds = f"one of {shown(given)}", any(fits(each, actual, rules) for each in given)
    elif name == "$range":
        number, (least, most) = _number(actual), map(_number, given)
        wanted = f"a number in {shown(given)}"
        holds = number is not None and (least is None or least <= number)
        holds = holds and (most is None or number <= most)  # type: ignore[operator]
    elif name == "$pattern":
        wanted = f"text that matches {shown(given)}"
        holds = isinstance(actual, str) and re.search(given, actual) is not None
    else:
        return
    if not holds:
        yield Mismatch(path, f"expected {wanted}, got {shown(actual)}")


def _are_equal(expected: Any, actual: Any, numerals: bool) -> bool:
    if expected is None:
        return actual is None or (numerals and actual is ABSENT)
    if isinstance(expected, bool) or isinstance(actual, bool):
        return expected is actual
    if numerals and isinstance(expected, str) != isinstance(actual, str):
        number = _number(actual)
        return number is not None and number == _number(expected)
    return bool(expected == actual)


def _number(value: Any) -> Decimal | None:
    is_number = type(value) in (int, float) and value == value
    is_numeral = isinstance(value, str) and _NUMERAL.fullmatch(value)
    return Decimal(str(value)) if is_number or is_numeral else None


def shown(value: Any) -> str:
    text = "nothing" if value is ABSENT else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= SHOWN else f"{text[:SHOWN]}..."
