"""Where one JSON Schema holds or points to others."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, unquote

from toolrail.core.result import Json

Keys = tuple[str | int, ...]
"""The way to a value inside JSON data."""

ONE_SCHEMA = frozenset(
    {"items", "contains", "unevaluatedItems", "additionalProperties", "propertyNames"}
    | {"unevaluatedProperties", "not", "if", "then", "else", "contentSchema"}
)
SCHEMA_LIST = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
SCHEMA_MAP = frozenset(
    {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
)


def keyed_children(schema: Json) -> Iterator[tuple[Keys, Json]]:
    """The schemas directly inside this one, booleans aside."""
    for keyword, value in schema.items():
        if keyword in SCHEMA_MAP and isinstance(value, dict):
            yield from (((keyword, k), v) for k, v in value.items() if isinstance(v, dict))
        elif keyword in SCHEMA_LIST or keyword in ONE_SCHEMA:
            if isinstance(value, list):
                yield from (((keyword, n), v) for n, v in enumerate(value) if isinstance(v, dict))
            elif isinstance(value, dict):
                yield (keyword,), value


def trail(node: Any, pointer: str) -> Iterator[tuple[Keys, Any]]:
    """The root, then each value on the way along a pointer. Raises LookupError."""
    start, *steps = unquote(pointer).split("/")
    if start != "#":
        raise LookupError(pointer)
    keys: Keys = ()
    yield keys, node
    for step in steps:
        name = step.replace("~1", "/").replace("~0", "~")
        try:
            keys += (int(name) if isinstance(node, list) else name,)
            node = node[keys[-1]]
        except (TypeError, ValueError):
            raise LookupError(pointer) from None
        yield keys, node


def follow(root: Any, pointer: str) -> tuple[Keys, Any]:
    """The keys and the value at a pointer such as "#/$defs/a". Raises LookupError."""
    return list(trail(root, pointer))[-1]


def pointers_within(schema: Json) -> Iterator[tuple[Json, str]]:
    """Each schema and keyword that points into the enclosing document. An `$id` starts another."""
    if "$id" in schema:
        return
    for keyword in ("$ref", "$dynamicRef"):
        if str(schema.get(keyword)).partition("/")[0] == "#":
            yield schema, keyword
    for _, child in keyed_children(schema):
        yield from pointers_within(child)


def rebase(name: str, parameter: Json) -> None:
    """Make the pointers of a schema that stood alone hold where it is the property `name`."""
    step = quote(name.replace("~", "~0").replace("/", "~1"))
    for holder, keyword in pointers_within(parameter):
        holder[keyword] = f"#/properties/{step}{holder[keyword][1:]}"
