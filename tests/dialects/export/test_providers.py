import pytest

from tests.dialects.export.rules import DIALECTS, check, export, obj
from toolrail.dialects.export import Declaration, declare

TEXT = {"type": "string"}
CITY = obj({"city": TEXT}, additionalProperties=False)
WEATHER = Declaration("weather", "Look at the sky.", CITY)
HEAD = {"name": "weather", "description": "Look at the sky."}


def fields(count, form=TEXT):
    return {f"field_{number}": form for number in range(count)}


def strict_flags(schemas, dialect):
    tools = [Declaration(f"tool_{number}", "", schema) for number, schema in enumerate(schemas)]
    return [flag for _, flag in check(declare(tools, dialect, strict=True), dialect)]


def test_each_dialect_has_its_own_envelope():
    assert [declare([WEATHER], dialect) for dialect in DIALECTS] == [
        [{"type": "function", "function": {**HEAD, "parameters": CITY}}],
        [{"type": "function", **HEAD, "parameters": CITY, "strict": False}],
        [{**HEAD, "input_schema": CITY}],
        [{"functionDeclarations": [{**HEAD, "parametersJsonSchema": CITY}]}],
    ]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_no_tools_give_an_empty_list(dialect):
    assert declare([], dialect) == declare([], dialect, strict=True) == []


def test_an_unknown_dialect_lists_the_known_ones():
    with pytest.raises(ValueError, match=", ".join(DIALECTS)):
        declare([], "openai")


@pytest.mark.parametrize(("dialect", "most"), [("openai-chat", 128), ("gemini", 512)])
def test_more_tools_than_a_request_takes_is_a_warning(dialect, most, caplog):
    declare([WEATHER] * most, dialect)
    assert caplog.messages == []
    declare([WEATHER] * (most + 1), dialect)
    [message] = caplog.messages
    assert f"at most {most} tools" in message


@pytest.mark.parametrize("dialect", ["openai-chat", "openai-responses", "anthropic"])
@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ({"type": "object"}, "the top level is a free-form object"),
        (obj({"tags": {"type": "object"}}), "'tags' is a free-form object"),
        (obj({"a": TEXT}, additionalProperties=TEXT), "free-form"),
        (obj({"a": TEXT}, patternProperties={"^x": TEXT}, additionalProperties=False), "free-form"),
        (obj({"a": TEXT}, minProperties=2), "free-form"),
        (obj({"anything": True}), "'anything' has no fixed type"),
        (obj({"rows": {"type": "array"}}), "an item of 'rows' has no fixed type"),
        (obj({"a": TEXT}, ["a", "ghost"]), "'ghost' has no fixed type"),
        (obj({"a": {"$ref": "https://example.com/a"}}), "outside"),
        (obj({"a": TEXT}, dependentRequired={"a": ["b"]}), "only a condition"),
        (obj({"a": TEXT}, **{"if": {"required": ["a"]}, "then": obj({"b": TEXT})}), "condition"),
    ],
)
def test_a_tool_that_cannot_be_strict_goes_out_plain(schema, reason, dialect, caplog):
    assert export(schema, dialect, strict=True) == export(schema, dialect)
    [record] = caplog.records
    assert record.name == "toolrail"
    assert "'probe'" in record.message
    assert reason in record.message


def test_a_tool_without_arguments_is_strict():
    assert strict_flags([{"type": "object", "properties": {}}], "openai-chat") == [True]


def nested(levels):
    return obj({"inner": nested(levels - 1)}) if levels else TEXT


def chained(levels):
    links = {f"L{n}": obj({"inner": {"$ref": f"#/$defs/L{n + 1}"}}) for n in range(1, levels)}
    return obj({"inner": {"$ref": "#/$defs/L1"}}, **{"$defs": links | {f"L{levels}": TEXT}})


def choice(count, width=4):
    return obj({"a": {"enum": [f"{number:0{width}}" for number in range(count)]}})


@pytest.mark.parametrize(
    ("within", "past"),
    [
        (nested(10), nested(11)),
        (chained(10), chained(11)),
        (obj(fields(5000)), obj(fields(5001))),
        (choice(1000), choice(1001)),
        (choice(250, 100), choice(251, 100)),
        (choice(100, 1190), choice(100, 1201)),
    ],
)
def test_openai_size_caps(within, past):
    assert strict_flags([within, past], "openai-chat") == [True, False]


def test_anthropic_takes_twenty_strict_tools():
    assert strict_flags([{"type": "object"}] + [CITY] * 21, "anthropic") == [
        False,
        *[True] * 20,
        False,
    ]


def test_anthropic_optionals_are_counted_across_the_request():
    schemas = [obj(fields(count), []) for count in (24, 12, 13, 12, 1, 0)]
    assert strict_flags(schemas, "anthropic") == [False, True, False, True, False, True]


def test_anthropic_unions_are_counted_across_the_request():
    schemas = [obj(fields(count, {"type": ["string", "null"]})) for count in (10, 7, 6)]
    assert strict_flags(schemas, "anthropic") == [True, False, True]
