"""Checks on the numbers that a policy is given."""

import math
import sys

from toolrail.core.errors import DefinitionError


def check_count(policy: object, name: str, least: int = 1) -> None:
    value = getattr(policy, name)
    if not (type(value) is int and value >= least):
        raise bad_setting(policy, name, f"a whole number, {least} or more")
    if value > sys.maxsize:
        raise bad_setting(policy, name, "a smaller number")


def check_number(policy: object, name: str, least: float = 0, most: float = math.inf) -> None:
    value = getattr(policy, name)
    if not (_is_finite(value) and least <= value <= most):
        span = f"{least:g} or more" if most == math.inf else f"from {least:g} to {most:g}"
        raise bad_setting(policy, name, f"a number, {span}")


def check_duration(policy: object, name: str) -> None:
    value = getattr(policy, name)
    if not (_is_finite(value) and value > 0):
        raise bad_setting(policy, name, "a number of seconds above zero")


def check_share(policy: object, name: str) -> None:
    value = getattr(policy, name)
    if not (_is_finite(value) and 0 < value <= 1):
        raise bad_setting(policy, name, "a share above 0 and up to 1, such as 0.05 for 5%")


def bad_setting(policy: object, name: str, wanted: str) -> DefinitionError:
    value = getattr(policy, name)
    return DefinitionError(f"{type(policy).__name__} has {name}={value!r:.80}. Give {wanted}.")


def _is_finite(value: object) -> bool:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    return abs(value) <= sys.float_info.max  # math.isfinite overflows on a huge integer
