"""A step's `when`: a comparison of JSON values, in which nothing is evaluated."""

import operator
import re
from decimal import Decimal
from typing import Any

from toolrail.core.errors import Refusal
from toolrail.core.result import Json

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_NUMERAL = re.compile(r"-?\d{1,100}(\.\d{1,100})?")


def holds(condition: Json) -> bool:
    """Raises Refusal if the two values cannot be compared."""
    value = condition["value"]
    if "to" not in condition:
        return bool(value)
    op, other = condition.get("op", "=="), condition["to"]
    if op in ("==", "!="):
        return _is_equal(value, other) is (op == "==")
    if op == "in":
        if type(other) is list:
            return any(_is_equal(value, item) for item in other)
        if type(value) is str and type(other) in (str, dict):
            return value in other
    else:
        numbers = _number(value), _number(other)
        if None not in numbers:
            return bool(_ORDERINGS[op](*numbers))
        if type(value) is str and type(other) is str:
            return bool(_ORDERINGS[op](value, other))
    raise Refusal(
        "invalid_arguments", f"its condition cannot compare {_kind(value)} {op} {_kind(other)}."
    )


def _is_equal(value: Any, other: Any) -> bool:
    if (type(value) is bool) is not (type(other) is bool):
        return False
    if (type(value) is str) is not (type(other) is str):
        return _number(value) is not None and _number(value) == _number(other)
    return bool(value == other)


def _number(value: Any) -> Any:
    """Amounts of money often come as text, such as "49.90"."""
    if type(value) is str:
        return Decimal(value) if _NUMERAL.fullmatch(value) else None
    return value if type(value) in (int, Decimal) else None


def _kind(value: Any) -> str:
    words = {str: "text", list: "a list", dict: "an object", bool: "a boolean", type(None): "null"}
    return words.get(type(value), "a number")
