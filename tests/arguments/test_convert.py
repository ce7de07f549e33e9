import json

import pytest

from tests.arguments.support import from_schema, refusal

INTEGER, STRING = {"type": "integer"}, {"type": "string"}


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


PETS = {
    "oneOf": [
        record(["kind"], kind={"const": "cat"}, tag=INTEGER),
        record(["kind"], kind={"const": "dog"}, tag=STRING),
    ]
}


@pytest.mark.parametrize(
    ("schema", "sent", "received", "repairs"),
    [
        (INTEGER, "9007199254740993.0", 9007199254740993, "number-from-text"),
        ({"anyOf": [INTEGER, {"const": "auto"}]}, "5", 5, "number-from-text"),
        ({"allOf": [{"type": ["string", "number"]}, INTEGER]}, "5", 5, "number-from-text"),
        ({"type": "boolean"}, "False", False, "boolean-from-text"),
        ({"type": ["array", "null"]}, "None", None, "null-from-text"),
        ({"enum": ["Straße", 1]}, "STRASSE", "Straße", "enum-case"),
        ({"type": "array"}, "['a']", ["a"], "json-from-text python-literal"),
        ({"prefixItems": [STRING], "items": INTEGER}, ["1", "2"], ["1", 2], "number-from-text"),
        (
            {"patternProperties": {"^n": INTEGER}},
            {"n1": "1", "s1": "1"},
            {"n1": 1, "s1": "1"},
            "number-from-text",
        ),
        (
            {"items": PETS},
            [{"kind": "cat", "tag": "1"}, {"kind": "dog", "tag": "1"}],
            [{"kind": "cat", "tag": 1}, {"kind": "dog", "tag": "1"}],
            "number-from-text",
        ),
        ({"items": PETS}, [{"kind": "cat", "tag": None}], [{"kind": "cat"}], "null-for-optional"),
        ({"$ref": "#"}, {"v": {"v": None, "extra": 1}}, {"v": {"extra": 1}}, "null-for-optional"),
    ],
)
def test_conversions(schema, sent, received, repairs):
    values, text, made = from_schema(record(v=schema)).check({"v": sent})
    assert json.dumps(values) == json.dumps(json.loads(text)) == json.dumps({"v": received})
    assert made == tuple(repairs.split())


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        *[(INTEGER, sent) for sent in ("007", "1_0", "٣", "5 kg", "2.5", "1e999999999", True)],
        (INTEGER, None),
        (STRING, 5),
        ({"type": "boolean"}, "yes"),
        ({"type": "boolean"}, 1),
        ({"type": "array"}, "a"),
        ({"type": "array"}, "[1] [2]"),
        ({"enum": ["ab", "AB"]}, "Ab"),
        ({"additionalProperties": INTEGER}, {"a": None}),
    ],
)
def test_guesses_are_refused(schema, sent):
    refused = refusal(from_schema(record(["v"], v=schema)), {"v": sent})
    assert refused.code == "invalid_arguments"
    assert refused.fields[0].startswith("v")


def test_cut_off_text_inside_a_value():
    refused = refusal(from_schema(record(v={"type": "array"})), {"v": "[1, 2"})
    assert (refused.code, refused.fields) == ("truncated", ("v",))


def test_wrapper_is_removed_only_where_it_cannot_be_meant():
    wrapped = {"parameters": {"v": 1}}
    assert from_schema(record(v=INTEGER)).check(wrapped) == ({"v": 1}, '{"v":1}', ("wrapper",))
    assert from_schema({"type": "object"}).check(wrapped)[0] == wrapped


def test_conversion_cannot_get_past_the_depth_limit():
    parameters = from_schema(record(v={"type": "array"}), argument_depth=3)
    assert parameters.check({"v": "[[]]"})[0] == {"v": [[]]}
    assert refusal(parameters, {"v": "[[[]]]"}).code == "too_large"


def test_branching_schemas_do_not_blow_up():
    levels = {
        f"d{n}": {"allOf": [{"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}, {"minimum": n}]}] * 2}
        for n in range(40)
    }
    schema = record(v={"$ref": "#/$defs/d0"}, n=INTEGER) | {"$defs": levels | {"d40": False}}
    assert from_schema(schema).check({"n": "1", "v": None})[0] == {"n": 1, "v": None}
