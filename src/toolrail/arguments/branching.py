"""Bounds the work on recursive unions.

Given a union with no discriminator, pydantic validates a value against every branch. Where
several branches recurse, that doubles with each level, and 300 bytes can cost gigabytes.
"""

from collections import Counter
from typing import Any

from toolrail.arguments import shapes
from toolrail.arguments.shapes import Option, Shape
from toolrail.core.errors import Refusal

_CHEAP_VISITS = 1000
_MAX_VISITS = 500_000
_VISITS_PER_VALUE = 100


def is_costly(data: Any, shape: Shape) -> bool:
    """Whether pydantic would do far more than read the data once. Refuses the worst cases."""
    excess = _excess_visits(data, Counter(shape))
    if excess > _MAX_VISITS:
        raise Refusal(
            "too_large",
            "the arguments are nested too deeply for this tool to check. Call it again with a "
            "flatter structure.",
        )
    return excess > _CHEAP_VISITS


def _excess_visits(value: Any, visits: Counter[Option]) -> int:
    """`visits` counts how often pydantic would try each option on the value."""
    excess = visits.total() - _VISITS_PER_VALUE
    if type(value) not in (dict, list):
        return excess
    kind = shapes.kind_of(value)
    options = [option for option in visits if kind in option.kinds]
    # pydantic writes oneOf for a union with a discriminator, and tries only one of its branches.
    tagged = tuple(option for option in options if "oneOf" in option.keywords)
    tried = [
        *(option for option in options if option not in tagged),
        *shapes.closest(tagged, value),
    ]
    for key, member in value.items() if kind == "object" else enumerate(value):
        inner: Counter[Option] = Counter()
        for option in tried:
            for found in option.child(key):
                if found.nodes:
                    inner[found] += visits[option]
        if inner:
            excess += _excess_visits(member, inner)
    return excess
