"""Strings such as "{step_geo.lat}" that stand for a value, and arguments that hold them."""

import re
from collections.abc import Callable
from typing import Any

from jiter import from_json, to_json

from toolrail.core.errors import Refusal
from toolrail.core.remembered import NAME, PREFIX
from toolrail.core.result import Json

Path = tuple[str | int | None, ...]
"""Keys and indexes. None is every item of a list."""

KEYS_LISTED = 12
FEW_HOLES = 4

_STEP = r"\.([^.\[\]{}]+)|\[(-?\d{1,9}|\*)\]"
_NUMBER_OUTLINE = bytes.maketrans(b"123456789+-eE", b"00000000000..")
_steps_of = re.compile(_STEP).findall
_is_path = re.compile(f"(?:{_STEP})*").fullmatch


class Reference:
    """One reference, and its place in some arguments."""

    __slots__ = ("argument", "container", "key", "name", "path", "text")

    def __init__(self, found: re.Match[str], argument: str, container: Any, key: Any) -> None:
        self.text: str = found.string
        self.name, path = found.groups()
        self.path = _path(path) if path else ()
        self.argument = argument
        self.container = container
        """None if it is a whole argument."""
        self.key = key


Grammar = Callable[[str], re.Match[str] | None]


def grammar(*kinds: str) -> Grammar:
    """Matches references whose name has one of these prefixes, such as "ctx_", or is one."""
    names = "|".join(kind + NAME if kind.endswith("_") else kind for kind in kinds)
    steps = re.sub(r"\((?!\?)", "(?:", _STEP)
    return re.compile(rf"\{{({names})((?:{steps})*)\}}").fullmatch


ENTRIES = grammar(PREFIX)


def exact(text: str) -> Any:
    """JSON data in which no digit of a fraction is lost. Other text counts as a string."""
    try:
        return from_json(text.encode(), float_mode="decimal", cache_mode="keys")
    except (ValueError, ArithmeticError):
        return text.encode(errors="replace").decode()


def may_hold_fraction(text: str) -> bool:
    """If not, plain parsing loses no digit of this JSON text."""
    return b"0.0" in text.encode().translate(_NUMBER_OUTLINE)


def read_path(text: str) -> Path | None:
    """A path such as "items[0].id". None if it is not one."""
    text = text if not text or text[0] == "[" else f".{text}"
    return _path(text) if _is_path(text) else None


def _path(text: str) -> Path:
    if "[" not in text:
        return tuple(text.split(".")[1:])
    return tuple(key or (None if index == "*" else int(index)) for key, index in _steps_of(text))


def follow(value: Any, path: Path, quiet: bool = False) -> Any:
    """Raises LookupError, which says what is there instead unless it must be `quiet`."""
    for depth, step in enumerate(path):
        if type(value) is dict and step in value:
            value = value[step]
        elif type(value) is list and step is None:
            return [follow(item, path[depth + 1 :], quiet) for item in value]
        elif type(value) is list and isinstance(step, int) and -len(value) <= step < len(value):
            value = value[step]
        else:
            raise LookupError("it has no such part" if quiet else _mismatch(value, step))
    return value


def _mismatch(value: Any, step: str | int | None) -> str:
    wanted = repr(step) if isinstance(step, str) else f"[{'*' if step is None else step}]"
    if type(value) is dict:
        keys = ", ".join(f"{key:.40}" for key in list(value)[:KEYS_LISTED]) or "none"
        return f"there is no {wanted:.80} in an object whose keys are: {keys}"
    if type(value) is list:
        return f"there is no {wanted:.80} in a list of {len(value)} items"
    return f"there is no {wanted:.80} in {'null' if value is None else 'a plain value'}"


class Template:
    """Arguments, with a hole for each reference. The data that it is given is never changed."""

    __slots__ = ("data", "holes")

    def __init__(self, data: Json, match: Grammar) -> None:
        self.data = data
        self.holes: list[Reference] = []
        for key, value in data.items():
            if type(value) is str:
                if found := match(value):
                    self.holes.append(Reference(found, key, None, key))
            elif type(value) is dict or type(value) is list:
                self.data = data.copy() if self.data is data else self.data
                self.data[key] = self._searched(value, key, match)

    def _searched(self, given: Any, argument: str, match: Grammar) -> Any:
        """A copy, into which values can be put."""
        own = given.copy()
        for key, value in given.items() if type(given) is dict else enumerate(given):
            if type(value) is str:
                if found := match(value):
                    self.holes.append(Reference(found, argument, own, key))
            elif type(value) is dict or type(value) is list:
                own[key] = self._searched(value, argument, match)
        return own

    def literals(self) -> Json:
        """The arguments that hold no reference."""
        known = self.data.copy()
        for hole in self.holes:
            known.pop(hole.argument, None)
        return known

    def filled(self, value_of: Callable[[Reference], Any], limit: int) -> Json:
        """The arguments, good until it is filled again. A value that is put in is never searched.

        Raises:
            Refusal: A reference leads nowhere, or the whole is over `limit` bytes.
        """
        data, size, many = self.data.copy(), 0, len(self.holes) > FEW_HOLES
        for hole in self.holes:
            (hole.container or data)[hole.key] = value = value_of(hole)
            if many and (size := size + len(to_json(value))) > limit:
                raise Refusal(
                    "too_large", f"with its references filled in it is over {limit:,} bytes."
                )
        return data

    def fill(self, value_of: Callable[[Reference], Any], limit: int) -> str:
        """The same as JSON text."""
        try:
            return to_json(self.filled(value_of, limit)).decode()
        except RecursionError:
            raise Refusal("too_large", "its references make it nest too deeply.") from None
