"""Says in words what a provider would drop."""

import json
from collections.abc import Iterable
from typing import Any

from toolrail.core.result import Json
from toolrail.dialects.export.keywords import (
    CONSTRAINTS,
    ONE_SCHEMA,
    SCHEMA_LIST,
    Schema,
    as_object,
    literals_of,
    types_of,
)

LONGEST_SKETCH = 400

_ENCODER = json.JSONEncoder(ensure_ascii=False, default=str)
_SENTENCES = {
    "minimum": "At least {}.",
    "maximum": "At most {}.",
    "exclusiveMinimum": "Greater than {}.",
    "exclusiveMaximum": "Less than {}.",
    "multipleOf": "A multiple of {}.",
    "pattern": "Must match the pattern {}",
    "format": "Format: {}.",
    "contentEncoding": "Encoded as {}.",
    "contentMediaType": "Media type: {}.",
    "contentSchema": "Its content must match {}.",
    "minContains": "At least {} such items.",
    "maxContains": "At most {} such items.",
    "contains": "Must contain an item that matches {}.",
    "unevaluatedItems": "Other items must match {}.",
    "additionalProperties": "Values of other keys must match {}.",
    "unevaluatedProperties": "Values of other keys must match {}.",
    "propertyNames": "Keys must match {}.",
    "not": "Must not match {}.",
    "if": "Condition: {}.",
    "then": "If the condition holds: {}.",
    "else": "If the condition fails: {}.",
    "allOf": "Must also match {}.",
    "anyOf": "Must match at least one of: {}.",
    "oneOf": "Must match exactly one of: {}.",
}
_COUNTS = {
    "minLength": ("At least", "character"),
    "maxLength": ("At most", "character"),
    "minItems": ("At least", "item"),
    "maxItems": ("At most", "item"),
    "minProperties": ("At least", "key"),
    "maxProperties": ("At most", "key"),
}


def restate(keyword: str, value: Any) -> str:
    """One keyword as a sentence; empty if it tells a model nothing."""
    match keyword, value:
        case ("default", None) | ("uniqueItems" | "deprecated", False):
            return ""
        case "default", _:
            return f"Default: {_json(value)}."
        case "const", _:
            return f"Must be {_json(value)}."
        case "enum", _:
            return f"One of: {_values(value)}." if value else restate("not", True)
        case "examples", [_, *_]:
            return f"Examples: {_values(value)}."
        case "deprecated", True:
            return "Deprecated."
        case "uniqueItems", True:
            return "Items must be unique."
        case "not", _ if not as_object(value):
            return "Leave this out."
        case "additionalProperties" | "unevaluatedProperties" | "unevaluatedItems", bool():
            return "" if value else f"No other {'items' if 'Items' in keyword else 'keys'}."
        case "required", _:
            return f"Must have {', '.join(value)}." if value else ""
        case "prefixItems", _:
            return f"Items in order: {'; '.join(map(sketch, value))}."
        case "patternProperties", _:
            return " ".join(f"Keys that match {k} take {sketch(v)}." for k, v in value.items())
        case "dependentRequired", _:
            return " ".join(f"With {k}, also give {', '.join(v)}." for k, v in value.items() if v)
        case "dependentSchemas", _:
            return " ".join(f"With {k}, must match {sketch(v)}." for k, v in value.items())
        case _ if keyword in _COUNTS:
            bound, unit = _COUNTS[keyword]
            return f"{bound} {value} {unit}{'' if value == 1 else 's'}."
        case _ if keyword not in _SENTENCES:
            return ""
        case _ if keyword in SCHEMA_LIST:
            value = "; ".join(map(sketch, value))
        case _ if keyword in ONE_SCHEMA:
            value = sketch(value)
    return _SENTENCES[keyword].format(value)


def sketch(schema: Schema) -> str:
    """A schema in a few words where it is simple, else as bounded JSON."""
    node = as_object(schema)
    shown = {k: v for k, v in node.items() if k in CONSTRAINTS or k in ("$ref", "description")}
    if not shown:
        return "anything"
    if shown.keys() == {"type"}:
        return " or ".join(types_of(node))
    text = _json(shown)
    return text if len(text) <= LONGEST_SKETCH else f"{text[:LONGEST_SKETCH]}..."


def alternatives(keyword: str, branches: Iterable[Json]) -> str:
    """Which keys belong together, for a union whose branches were folded into one object."""
    how_many = "exactly" if keyword == "oneOf" else "at least"
    return f"Give {how_many} one of these sets: {'; '.join(map(_key_set, branches))}."


def _key_set(branch: Json) -> str:
    properties, required = branch.get("properties", {}), dict.fromkeys(branch.get("required", ()))
    keys = []
    for name in {**properties, **required}:
        values = literals_of(as_object(properties.get(name, True)))
        key = f"{name} = {' or '.join(map(_json, values))}" if values else name
        keys.append(key if name in required else f"optional {key}")
    return f"({', '.join(keys)})" if keys else sketch(branch)


def add_notes(node: Json, notes: Iterable[str]) -> None:
    """Append sentences to an exported node's description."""
    added = " ".join(note for note in dict.fromkeys(notes) if note)
    if added:
        given = node.get("description", "").rstrip()
        stop = "." if given[-1:].isalnum() else ""
        node["description"] = f"{given}{stop} {added}".lstrip()


def _values(values: Iterable[Any]) -> str:
    return ", ".join(map(_json, values))


def _json(value: Any) -> str:
    return _ENCODER.encode(value)
