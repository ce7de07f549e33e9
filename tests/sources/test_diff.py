import pytest
import yaml

from toolrail import Engine, Tool
from toolrail.policies import Check
from toolrail.sources.diff import diff


def made(parameters=None, output=None, **options):
    return Tool.from_schema(
        lambda **_: None,
        name="t",
        parameters=parameters or {},
        policies=[Check(schema=output)],
        **options,
    )


def changes(old, new):
    old, new = (Engine(each if isinstance(each, list) else [each]) for each in (old, new))
    return [(change.breaking, change.message) for change in diff(old, new)]


def holding(field):
    return {"type": "object", "properties": {"a": yaml.safe_load(f"{{{field}}}")}}


TREE = "$ref: '#/$defs/n', $defs: {n: {properties: {next: {$ref: '#/$defs/n'}, v: {maximum: %d}}}}"
TAGGED = "oneOf: [{properties: {k: {const: x}}}, {properties: {k: {const: y}, v: {maxLength: %d}}}]"


@pytest.mark.parametrize(
    ("wide", "narrow", "message"),
    [
        ("type: number", "type: integer", "a: type changed from number to integer"),
        (
            "anyOf: [{type: string}, {type: 'null'}]",
            "type: string",
            "from null or string to string",
        ),
        ("", "type: string", "type changed from any to string"),
        ("enum: [x, y]", "enum: [x]", 'a can no longer be "y"'),
        ("type: string", "enum: [x]", 'a is now limited to "x"'),
        ("type: boolean", "const: true", "is now limited to true"),
        ("maximum: 10", "maximum: 5", "maximum changed from 10 to 5"),
        ("minimum: 0", "exclusiveMinimum: 0", "exclusiveMinimum changed from none to 0"),
        ("multipleOf: 0.1", "multipleOf: 0.3", "multipleOf changed"),
        ("type: string", "type: string, pattern: x", 'pattern changed from none to "x"'),
        ("type: string", "type: string, not: {const: x}", "not changed"),
        ("minItems: 1", "minItems: 2", "minItems changed"),
        (
            "items: {properties: {b: {}}}",
            "items: {properties: {b: {}}, required: [b]}",
            "a[].b is now required",
        ),
        ("additionalProperties: {}", "additionalProperties: {minLength: 1}", "a.*: minLength"),
        ("prefixItems: [{}]", "prefixItems: [{type: string}]", "a[0]: type"),
        (TAGGED % 9, TAGGED % 3, "a.v: maxLength changed from 9 to 3"),
        (f"$id: 'urn:a', {TREE % 9}", f"$id: 'urn:a', {TREE % 3}", "a.v: maximum changed"),
    ],
)
def test_less_input_and_more_output_break_callers(wide, narrow, message):
    wide, narrow = holding(wide), holding(narrow)
    ((breaking, text),) = changes(made(wide), made(narrow))
    assert breaking and message in text
    assert [breaking for breaking, _ in changes(made(narrow), made(wide))] == [False]
    assert [breaking for breaking, _ in changes(made(output=wide), made(output=narrow))] == [False]
    assert [breaking for breaking, _ in changes(made(output=narrow), made(output=wide))] == [True]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("type: [string, 'null']", "anyOf: [{type: 'null'}, {type: string, description: Text.}]"),
        ("enum: [x, y]", "oneOf: [{const: y}, {const: x}]"),
        ("type: integer, minimum: 1", "type: integer, exclusiveMinimum: 0, multipleOf: 1"),
        ("type: boolean", "enum: [true, false]"),
        ("type: array", "allOf: [{type: array}, {minItems: 0, uniqueItems: false}]"),
    ],
)
def test_another_spelling_is_no_change(one, other):
    assert changes(made(holding(one)), made(holding(other))) == []


def test_fields_that_come_and_go():
    old = {"properties": {"gone": {}}, "required": ["gone"]}
    new = {"properties": {"optional": {}, "needed": {}}, "required": ["needed"]}
    assert changes(made(old), made(new)) == [
        (True, "parameter needed is now required"),
        (True, "parameter gone was removed"),
        (False, "parameter optional was added"),
    ]
    assert [c for c in changes(made(output=old), made(output=new)) if c[0]] == [
        (True, "output field gone was removed")
    ]
    assert changes(made(output=old), made()) == [(True, "the output schema was removed")]


def test_names_that_a_pattern_allowed():
    closed = {"additionalProperties": False}
    found = changes(made(closed | {"patternProperties": {"^x": {}}}), made(closed))
    assert found[0] == (True, "the input no longer allows unlisted fields")


def test_declarations():
    assert changes(made(effect="read"), made(idempotent=True, scopes=["pay"])) == [
        (True, "effect changed from read to write"),
        (True, "scopes changed from none to pay"),
        (False, "it is now idempotent"),
    ]


@pytest.mark.parametrize(
    ("old", "new", "is_missed"),
    [
        ("1.0.0", "1.1.0", True),
        ("1.0.0", "1.0.0", True),
        ("1.9", "2.0", False),
        ("0.1", "0.2", False),
    ],
)
def test_a_breaking_change_needs_a_new_major_version(old, new, is_missed):
    found = changes(made(version=old), made(version=new, effect="read"))
    assert ("major version was not raised" in found[-1][1]) == is_missed


def test_each_old_version_is_compared_with_its_successor():
    one, two = made(version="1.0"), made(version="2.0", effect="read")
    assert changes([one, two], [made(version="1.1"), two]) == []
    broken = [(True, "effect changed from none to read")]
    assert changes([one, two], [two]) == changes([one], [one, two]) == broken


def test_a_change_in_a_union_is_told_of_its_own_branch():
    union = "anyOf: [{type: object, properties: {v: {type: integer}}}, %s]"
    branch = "{type: object, properties: {v: {type: string, maxLength: %d}}}"
    old, new = (made(holding(union % (branch % length))) for length in (9, 3))
    assert changes(old, new) == [(True, "parameter a.v: maxLength changed from 9 to 3")]
