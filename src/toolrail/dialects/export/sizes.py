"""Measures a reduced schema in the terms that providers' caps use."""

from collections import Counter
from collections.abc import Mapping

from toolrail.core.result import Json
from toolrail.dialects.export.keywords import children, literals_of, types_of, walk
from toolrail.dialects.export.references import dependency_order, referred_name

TOOLS = "strict tools"
PROPERTIES = "properties"
LEVELS = "levels of nesting"
ENUM_VALUES = "enum values"
CHARACTERS = "characters of names and enum values"
LONG_ENUM_CHARACTERS = "characters in an enum of over 250 values"
OPTIONALS = "optional parameters"
UNIONS = "union-typed parameters"


def measure(schema: Json) -> Counter[str]:
    definitions = schema.get("$defs", {})
    settled, recursive = dependency_order(definitions)
    known: dict[str, Counter[str]] = {}
    for name in settled + recursive[::-1]:
        known[name] = _as_used(definitions[name], known)
    body = {keyword: value for keyword, value in schema.items() if keyword != "$defs"}
    return _as_used(body, known) + _as_written(schema)


def _as_written(schema: Json) -> Counter[str]:
    """The measures in which a definition counts once."""
    size = Counter({TOOLS: 1})
    for node in walk(schema):
        properties = node.get("properties", ())
        values = literals_of(node) or ()
        characters = sum(len(str(value)) for value in values)
        size[PROPERTIES] += len(properties)
        size[ENUM_VALUES] += len(values)
        size[CHARACTERS] += characters + sum(map(len, [*properties, *node.get("$defs", ())]))
        if len(values) > 250:
            size[LONG_ENUM_CHARACTERS] = max(size[LONG_ENUM_CHARACTERS], characters)
    return size


def _as_used(node: Json, definitions: Mapping[str, Counter[str]]) -> Counter[str]:
    """The measures in which a definition counts wherever it is used."""
    if "$ref" in node:
        return definitions.get(referred_name(node), Counter())
    inner = [_as_used(child, definitions) for child in children(node)]
    optionals = len(node.get("properties", ())) - len(node.get("required", ()))
    is_union = "anyOf" in node or len(types_of(node)) > 1
    nests = "properties" in node or "items" in node
    return Counter(
        {
            LEVELS: nests + max((size[LEVELS] for size in inner), default=0),
            OPTIONALS: optionals + sum(size[OPTIONALS] for size in inner),
            UNIONS: is_union + sum(size[UNIONS] for size in inner),
        }
    )
