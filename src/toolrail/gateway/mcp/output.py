"""A tool's output schema, and structured content that always fits it.

Both come from what the model may read, never from the tool's whole value.
"""

import copy
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from toolrail.core.result import Json
from toolrail.core.subschemas import follow, keyed_children
from toolrail.core.tool import Tool
from toolrail.engine.runtime import Runtime
from toolrail.policies.check import Check
from toolrail.policies.shape import WITHHELD, shapes_of
from toolrail.results.data import parse
from toolrail.results.return_type import ReturnType

if TYPE_CHECKING:
    from jsonschema_rs import Validator

ENVELOPE = frozenset({"degraded", "note", "handle", "result"})
"""The keys around a value that was cut or has a note."""
_STRICTER_IN_CLIENTS = ("format", "pattern")
"""A client fails a call over these by rules of its own, when the tool has already run."""


class Output:
    def __init__(self, schema: Json | None = None) -> None:
        """`schema` is that of the tool's value. Only one of an object with named fields is used."""
        self.schema: Json | None = None
        self._validator: Validator | None = None
        if schema is not None:
            from toolrail.arguments.schema_tools import validator_for

            with suppress(LookupError, ValueError):
                published = _or_envelope(schema)
                self.schema, self._validator = published, validator_for(published)

    @staticmethod
    def of(tool: Tool[..., Any], runtime: Runtime) -> "Output":
        if any(
            s is WITHHELD or s.hidden or s.fields or s.summary for s in shapes_of(tool, runtime)
        ):
            return Output()  # its schema would name fields that the model is not to see
        checks = (policy.schema for policy in tool.policies if isinstance(policy, Check))
        return Output(next(checks, None) or ReturnType(tool).written_schema)

    def structured(self, content: str) -> Json:
        data = parse(content)
        if type(data) is dict and (self._validator is None or self._validator.is_valid(data)):
            return data
        return {"result": data}


def _or_envelope(schema: Json) -> Json:
    """Raises LookupError or ValueError if the schema does not describe an object's fields."""
    schema = copy.deepcopy(schema)
    _loosen(schema)
    value = follow(schema, schema["$ref"])[1] if "$ref" in schema else schema
    if not isinstance(value, dict) or value.get("type") != "object":
        raise ValueError("It is not an object.")
    fields = {name: as_object(field) for name, field in value["properties"].items()}
    whole: Json = {"required": value.get("required", [])}
    if shared := {name: fields.pop(name) for name in sorted(ENVELOPE & fields.keys())}:
        whole["properties"] = shared
    published = {"type": "object", "properties": fields, "anyOf": [whole, {"required": ["result"]}]}
    defined = {key: dict(schema[key]) for key in ("$defs", "definitions") if schema.get(key)}
    if "$ref" in schema and repr(schema).count(repr(schema["$ref"])) == 1:
        defined.get("$defs", {}).pop(schema["$ref"].rpartition("/")[2], None)  # now inlined
    return published | {key: names for key, names in defined.items() if names}


def as_object(schema: Json | bool) -> Json:
    """Clients of the handshake revisions refuse `true` and `false` as a property's schema."""
    if isinstance(schema, bool):
        return {} if schema else {"not": {}}
    return schema


def _loosen(schema: Json) -> None:
    for keyword in (*_STRICTER_IN_CLIENTS, "default"):
        schema.pop(keyword, None)
    if not str(schema.get("$ref", "#/$defs/")).startswith(("#/$defs/", "#/definitions/")):
        raise ValueError("Its reference would not hold in the published schema.")
    for _, child in keyed_children(schema):
        _loosen(child)
