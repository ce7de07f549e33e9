"""The vocabulary of JSON Schema 2020-12, sorted by what an export does with each word."""

from collections.abc import Iterator
from typing import Any

from toolrail.core.result import Json
from toolrail.core.subschemas import ONE_SCHEMA as ONE_SCHEMA
from toolrail.core.subschemas import SCHEMA_LIST as SCHEMA_LIST
from toolrail.core.subschemas import SCHEMA_MAP as SCHEMA_MAP
from toolrail.core.subschemas import keyed_children

Schema = Json | bool


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


UNIONS = ("anyOf", "oneOf")
ANNOTATIONS = words("title description default examples deprecated readOnly writeOnly")

ABOUT_TYPE = {
    "object": words(
        "properties required additionalProperties patternProperties propertyNames minProperties"
        " maxProperties dependentRequired dependentSchemas unevaluatedProperties"
    ),
    "array": words(
        "items prefixItems minItems maxItems uniqueItems contains minContains maxContains"
        " unevaluatedItems"
    ),
    "string": words("minLength maxLength pattern contentEncoding contentMediaType contentSchema"),
    "number": words("minimum maximum exclusiveMinimum exclusiveMaximum multipleOf"),
}
TYPE_SPECIFIC = frozenset[str]().union(*ABOUT_TYPE.values())
CONSTRAINTS = TYPE_SPECIFIC | words("type enum const format allOf anyOf oneOf not if then else")

NOTES = "toolrail:notes"
"""Our own keyword: sentences that are bound for the description."""

_JSON_TYPES = (
    (str, "string"),
    (bool, "boolean"),
    (int, "integer"),
    (float, "number"),
    (type(None), "null"),
    (dict, "object"),
)


def type_of(value: Any) -> str:
    for kind, name in _JSON_TYPES:
        if isinstance(value, kind):
            return name
    return "array"


def types_of(schema: Json) -> list[str]:
    """The types that a schema states; empty if it states none."""
    stated = schema.get("type", ())
    return [stated] if isinstance(stated, str) else list(stated)


def type_keyword(types: list[str]) -> str | list[str]:
    return types[0] if len(types) == 1 else types


def literals_of(schema: Json) -> list[Any] | None:
    """The only values that a schema allows, if it lists them."""
    return [schema["const"]] if "const" in schema else schema.get("enum")


def as_object(schema: Schema) -> Json:
    """Spell a boolean schema as an object, since providers refuse the short form."""
    if isinstance(schema, bool):
        return {} if schema else {"not": {}}
    return schema


def children(schema: Json) -> Iterator[Json]:
    """The schemas directly inside this one, booleans aside."""
    return (child for _, child in keyed_children(schema))


def walk(schema: Json) -> Iterator[Json]:
    """This schema and all those inside it. References are not followed."""
    pending = [schema]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(children(node))
