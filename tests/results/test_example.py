import json

import jsonschema_rs
import pytest

from toolrail.results.example import example


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def unique(items, count):
    return {"type": "array", "items": items, "minItems": count, "uniqueItems": True}


FORMATS = "date-time date time duration email idn-email hostname ipv4 ipv6 uri uri-reference uuid"
SCHEMAS = [
    *({"type": "string", "format": name} for name in FORMATS.split()),
    {"type": "string", "minLength": 20},
    {"type": "string", "maxLength": 2},
    {"type": "string", "pattern": r"^\d{5}$"},
    {"type": "string", "pattern": "^(?:SM|MM)[0-9a-fA-F]{32}$"},
    {"type": "string", "pattern": r"^\+?(\w+\.){2,}é(-x)?$|^none$"},
    {"type": "string", "pattern": "^[A-Z]+$", "minLength": 4},
    {"type": "object", "minProperties": 1.0},
    {"type": "string", "default": None, "examples": [3]},
    {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 7},
    {"type": "integer", "exclusiveMaximum": -3},
    {"type": "integer", "multipleOf": 2.5},
    {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.001},
    {"type": "number", "minimum": 0.11, "maximum": 0.3, "multipleOf": 0.1},
    {"enum": [None]},
    {"type": "integer", "not": {"const": 1}},
    {"oneOf": [{"type": "integer"}, {"type": "number", "maximum": 5}]},
    {"allOf": [record(a={"type": "integer"}), record(a={"minimum": 9}, b={"type": "boolean"})]},
    {"properties": {"a": {}, "b": {}}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
    {"type": "object", "minProperties": 2, "additionalProperties": {"type": "integer"}},
    {"type": "object", "properties": {"never": False}, "required": ["unlisted"]},
    record(**{"a/b ~é%": {"type": "integer", "default": "wrong"}}),
    unique({"type": "string", "format": "date"}, 3),
    unique({"type": "string", "pattern": "^(0|[1-9][0-9]*)$"}, 2),
    unique(record(id={"type": "integer"}), 3),
    {"type": "array", "maxItems": 0},
    {"type": "array", "prefixItems": [{"type": "integer"}, {"const": "x"}], "items": False},
    {"type": "array", "items": {"type": "integer"}, "contains": {"minimum": 70}},
    record(children={"type": "array", "items": {"$ref": "#"}}),
    record(next={"anyOf": [{"$ref": "#"}, {"type": "null"}]}),
    {
        **ref("term"),
        "$defs": {
            "term": {"oneOf": [ref("sum"), {"type": "integer"}]},
            "sum": record(left=ref("term"), right=ref("term")),
        },
    },
]


@pytest.mark.parametrize("schema", SCHEMAS, ids=json.dumps)
def test_an_example_is_valid(schema):
    jsonschema_rs.validate(schema, example(schema), validate_formats=True)


def test_what_the_author_wrote_comes_first_and_null_last():
    schema = record(
        a={"type": "string", "examples": ["Oslo"], "default": "Rome"},
        b={"type": "integer", "default": 7},
        c={"enum": ["open", "shut"]},
        d={"anyOf": [{"type": "null"}, {"type": "boolean"}], "default": None},
    )
    assert example(schema) == {"a": "Oslo", "b": 7, "c": "open", "d": True}


def test_optional_fields_are_shown_unless_they_are_write_only():
    fields = {"id": {"type": "integer"}, "password": {"type": "string", "writeOnly": True}}
    assert example({"type": "object", "properties": fields}) == {"id": 1}


def test_a_schema_that_cannot_be_met_still_gives_its_shape():
    assert example(record(id={"type": "string", "not": {"type": "string"}})) == {"id": "example"}


def test_an_example_is_bounded():
    doubling = {f"n{n}": record(a=ref(f"n{n + 1}"), b=ref(f"n{n + 1}")) for n in range(30)}
    huge = {"type": "string", "minLength": 10**9}
    for schema in (
        {**ref("n0"), "$defs": {**doubling, "n30": {}}},
        record(again={"$ref": "#"}),
        {"type": "array", "minItems": 10**9, "items": {"minItems": 10**9, "items": huge}},
    ):
        assert len(json.dumps(example(schema))) < 1_000_000
