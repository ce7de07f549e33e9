"""Makes built-in policies from their settings, which the format has checked."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from toolrail import policies
from toolrail.core.errors import DefinitionError
from toolrail.core.result import Json
from toolrail.policies.base import BuiltIn
from toolrail.sources.contracts.conditions import Condition, ResultCondition
from toolrail.sources.contracts.format import DEFINITIONS
from toolrail.sources.contracts.functions import FUNCTION, find_function
from toolrail.sources.contracts.mistakes import Place

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_TIME = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(_UNITS)})")
_RATES = {"requests_per_second": 1, "requests_per_minute": 60, "requests_per_hour": 3600}
_OF_NAMES = ("After", "Invalidate", "Secret")
_OFF: Json = {"Retry": {"attempts": 1}, "Breaker": {"failures": None}}


def policies_from(key: str, written: Any, place: Place) -> Iterator[tuple[Place, BuiltIn]]:
    """What one key under `policies` stands for."""
    kind = _definition(DEFINITIONS["policies"]["properties"][key])
    if isinstance(written, list) and kind not in _OF_NAMES:
        for index, item in enumerate(written):
            yield from policies_from(key, item, place.at(index))
    elif place.is_sound and (policy := _convert(written, {"$ref": kind}, place)):
        yield place, policy


def seconds_of_timeout(written: float | str) -> float:
    return _seconds(written) if isinstance(written, str) else written / 1000


def _seconds(written: float | str) -> float:
    if not isinstance(written, str):
        return written
    if not (time := _TIME.fullmatch(written)):
        raise DefinitionError("Write a time with its unit, such as 500ms, 3s, 5m, 2h or 14d.")
    return float(time[1]) * _UNITS[time[2]]


def _definition(schema: Json) -> str:
    return str(schema.get("$ref", "")).rpartition("/")[2]


def _convert(written: Any, schema: Json, place: Place) -> Any:
    """A setting as its constructor takes it. Its definition in the format says how."""
    kind = _definition(schema)
    with place.catching():
        if kind in policies.__all__:
            return _policy(kind, written, place)
        match kind:
            case "seconds":
                return _seconds(written)
            case "timeout":
                return seconds_of_timeout(written)
            case "function":
                return find_function(written, place)
            case "textOrFunction" | "condition" if FUNCTION.fullmatch(written):
                return find_function(written, place)
            case "condition" if "triggers" in place.keys[-3:]:
                return ResultCondition(written, has_history=False)
            case "condition":
                return Condition(written, has_history="approval" in place.keys[-2:])
            case "fill":
                (source,) = _convert_each(written, DEFINITIONS[kind], place).values()
                return source
        return _convert_each(written, schema, place) if schema.get("type") == "object" else written
    return None


def _convert_each(written: Json, schema: Json, place: Place) -> Json:
    named, others = schema.get("properties", {}), schema["additionalProperties"]
    return {key: _convert(written[key], named.get(key, others), place.at(key)) for key in written}


def _policy(kind: str, written: Any, place: Place) -> Any:
    schema = DEFINITIONS[kind]
    settings: Json
    if kind in _OF_NAMES:
        return getattr(policies, kind)(*([written] if isinstance(written, str) else written))
    if kind == "Covers":
        return policies.Covers(written)
    if isinstance(written, bool):
        if not written and kind not in _OFF:
            return False
        settings = {} if written else dict(_OFF[kind])
    elif isinstance(written, dict):
        settings = _convert_each(written, schema, place)
    else:  # a lone value is the first setting
        first, its_schema = next(iter(schema["properties"].items()))
        settings = {first: _convert(written, its_schema, place)}
    if not place.is_sound:
        return None
    _use_python_names(kind, settings)
    make: Callable[..., Any] = getattr(policies, kind)
    return (_shared_budget if kind == "Budget" and "group" in settings else make)(**settings)


def _use_python_names(kind: str, settings: Json) -> None:
    def respell(key: str, /, **meaning: Any) -> None:
        if key in settings:
            if both := settings.keys() & meaning.keys():
                raise DefinitionError(f"{key} already sets {min(both)!r}. Give only one of them.")
            del settings[key]
            settings.update(meaning)

    respell("max_attempts", attempts=settings.get("max_attempts"))
    respell("cache_key", key=settings.get("cache_key"))
    respell("strategy", to=None)
    if "factor" in settings and settings.get("backoff") == "exponential":
        del settings["backoff"]
    respell("backoff", factor=1 if settings.get("backoff") == "fixed" else 2)
    if settings.get("jitter") is True:
        del settings["jitter"]
    elif settings.get("jitter") is False:
        settings["jitter"] = 0
    for key, per in _RATES.items():
        respell(key, calls=settings.get(key), per=per)
    if kind == "RateLimit" and "calls" not in settings:
        raise DefinitionError(f"Give calls and per, or one of {', '.join(_RATES)}.")


def _shared_budget(group: str, **limits: float) -> BuiltIn:
    return _budget(group, frozenset(limits.items()))


@lru_cache(maxsize=4096)
def _budget(group: str, limits: frozenset[tuple[str, float]]) -> BuiltIn:
    """Tools share a budget by sharing the object. What was spent is kept in each engine."""
    budget = policies.Budget(**dict(limits))
    budget.group = group
    return budget
