import pytest

from tests.arguments.support import from_schema, refusal
from toolrail.core.context import Context
from toolrail.core.errors import DefinitionError

CITY = {"type": "object", "properties": {"city": {"type": "string", "default": 5}}}


def test_top_level_is_closed_unless_it_says_otherwise():
    closed = from_schema(CITY)
    assert closed.schema == CITY | {"additionalProperties": False}
    assert "additionalProperties" not in CITY
    assert refusal(closed, {"other": 1}).fields == ("other",)
    for schema in (CITY | {"additionalProperties": True}, {"allOf": [CITY]}, {}):
        assert from_schema(schema).check({"other": 1})[0] == {"other": 1}
        assert from_schema(schema).schema["type"] == "object"


def test_defaults_are_not_filled_in():
    assert from_schema(CITY).check(None) == ({}, "{}", ())


def test_a_required_name_need_not_be_declared():
    parameters = from_schema(CITY | {"required": ["key"]})
    assert parameters.check({"key": 1})[0] == {"key": 1}
    assert parameters.schema["properties"]["key"] == {}


def test_formats_are_checked():
    parameters = from_schema({"properties": {"day": {"type": "string", "format": "date"}}})
    assert "a date like" in refusal(parameters, {"day": "2030-02-30"}).message


def test_rules_across_fields_are_explained():
    parameters = from_schema(CITY | {"dependentRequired": {"city": ["country"]}})
    assert "country" in refusal(parameters, {"city": "Bergen"}).message
    assert parameters.check({"city": "Bergen", "country": "NO"})[2] == ()


def test_context_cannot_be_sent_even_to_an_open_schema():
    def handler(ctx: Context, **arguments): ...

    parameters = from_schema({"type": "object"}, handler)
    assert parameters.context_name == "ctx"
    assert refusal(parameters, {"ctx": 1}).fields == ("ctx",)


def test_a_call_that_the_handler_could_not_take_is_refused():
    parameters = from_schema(CITY | {"additionalProperties": True}, lambda city: city)
    assert refusal(parameters, {"other": 1}).fields == ("other", "city")


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"type": "array"}, "schema of an object"),
        (True, "schema of an object"),
        ({"properties": {"a": {"type": "text"}}}, "not usable at properties/a/type"),
        ({"properties": {"a": {"const": object()}}}, "not usable"),
        ({"properties": {"a": {"$ref": "#/$defs/gone"}}}, "gone"),
    ],
)
def test_unusable_schemas(schema, words):
    with pytest.raises(DefinitionError, match=f"^Tool 'sample': .*{words}"):
        from_schema(schema)


def test_outside_references_are_not_followed(tmp_path):
    (tmp_path / "other.json").write_text("{}")
    with pytest.raises(DefinitionError, match="inside the schema"):
        from_schema({"properties": {"a": {"$ref": (tmp_path / "other.json").as_uri()}}})


@pytest.mark.parametrize(
    ("handler", "words"),
    [(lambda: 0, "cannot accept.*'city'"), (lambda city, key: 0, "needs 'key'")],
)
def test_unfit_handlers(handler, words):
    with pytest.raises(DefinitionError, match=words):
        from_schema(CITY, handler)
