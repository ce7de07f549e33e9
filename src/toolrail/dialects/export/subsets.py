"""The part of JSON Schema that each provider takes."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from toolrail.dialects.export import sizes
from toolrail.dialects.export.keywords import ABOUT_TYPE, ANNOTATIONS, CONSTRAINTS, words


class NotStrict(Exception):
    """A strict schema would forbid what the tool needs, or be refused. The message says why."""


class Subset(NamedTuple):
    keywords: frozenset[str]
    """Any other keyword is rewritten, or restated in the description."""
    accepts: Mapping[str, Callable[[Any], bool]]
    """Keywords that are taken only with some values."""
    untouched: frozenset[str] = words("type title description")
    """A scalar with only these keywords goes out as it is."""
    whole: bool = False
    """Below the root, all of JSON Schema is taken, so nothing there is rewritten."""
    closed: bool = False
    """Every value has a type, and every object lists all its keys."""
    all_required: bool = False
    """An optional property is written as a required one that may be null."""
    bare_references: bool = False
    """Nothing may stand beside `$ref`."""
    recursion: Literal["anywhere", "optional", "never"] = "anywhere"
    """With "optional", a cycle may pass only through optional properties."""
    tool_caps: Mapping[str, int] = {}
    request_caps: Mapping[str, int] = {}


REFUSED_AT_ROOT = words("allOf anyOf oneOf not enum const")

_SHARED = words(
    "type title description enum format properties required additionalProperties items minItems"
    " anyOf"
)
_FORMATS = words("date-time time date duration email hostname ipv4 ipv6 uuid")
_LOOKAROUND_OR_BACKREFERENCE = r"\(\?<?[=!]|\\[1-9k]|\(\?P="
_BOUNDARY_FLAG_OR_LONG_REPEAT = r"\\[bBAZzpP]|\(\?[^:]|\{(\d*,)?\d{3}"


def _lacks(syntax: str) -> Callable[[str], bool]:
    return lambda pattern: not re.search(syntax, pattern)


def _enum_of(accepts: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda values: bool(values) and all(map(accepts, values))


def _is_scalar(value: Any) -> bool:
    return value is None or isinstance(value, str | int | float)


def _is_openai_literal(value: Any) -> bool:
    return not re.search('["\n]', value) if isinstance(value, str) else _is_scalar(value)


def _is_gemini_literal(value: Any) -> bool:
    return isinstance(value, str | int | float) and not isinstance(value, bool)


PLAIN = Subset(
    CONSTRAINTS | ANNOTATIONS,
    accepts={},
    untouched=ANNOTATIONS | ABOUT_TYPE["number"] | words("type enum const format pattern"),
    whole=True,
)

OPENAI_STRICT = Subset(
    _SHARED
    | words("const pattern maxItems minimum maximum exclusiveMinimum exclusiveMaximum multipleOf"),
    accepts={
        "format": _FORMATS.__contains__,
        "pattern": _lacks(_LOOKAROUND_OR_BACKREFERENCE),
        "const": _is_openai_literal,
        "enum": _enum_of(_is_openai_literal),
        "properties": lambda names: all(map(_is_openai_literal, names)),
    },
    closed=True,
    all_required=True,
    bare_references=True,
    tool_caps={
        sizes.PROPERTIES: 5_000,
        sizes.LEVELS: 10,
        sizes.ENUM_VALUES: 1_000,
        sizes.CHARACTERS: 120_000,
        sizes.LONG_ENUM_CHARACTERS: 15_000,
    },
)

ANTHROPIC_STRICT = Subset(
    _SHARED | words("const pattern"),
    accepts={
        "format": (_FORMATS | {"uri"}).__contains__,
        "pattern": _lacks(f"{_LOOKAROUND_OR_BACKREFERENCE}|{_BOUNDARY_FLAG_OR_LONG_REPEAT}"),
        "const": _is_scalar,
        "enum": _enum_of(_is_scalar),
        "minItems": lambda least: least <= 1,
    },
    closed=True,
    recursion="never",
    # All 24 in one tool are refused as too complex to compile.
    tool_caps={sizes.OPTIONALS: 23},
    request_caps={sizes.TOOLS: 20, sizes.OPTIONALS: 24, sizes.UNIONS: 16},
)

GEMINI = Subset(
    _SHARED | words("prefixItems maxItems minimum maximum"),
    accepts={"enum": _enum_of(_is_gemini_literal)},
    bare_references=True,
    recursion="optional",
)
