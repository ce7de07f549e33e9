import copy
import datetime
import decimal
import enum
import json
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from tests.dialects.export.rules import MODES, accepts, allows_call, export, obj

TEXT = {"type": "string"}
COUNT = {"type": "integer"}
CLOSED = {"additionalProperties": False}


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Card(BaseModel):
    kind: Literal["card"]
    number: Annotated[str, Field(min_length=4)]


class Voucher(BaseModel):
    kind: Literal["voucher"]
    code: str | None = None


class Order(BaseModel):
    payment: Annotated[Card | Voucher, Field(discriminator="kind")]
    price: Annotated[decimal.Decimal, Field(gt=0)]
    day: datetime.date
    spot: tuple[float, str]
    speed: Annotated[Speed, Field(description="How soon")] = Speed.SLOW
    grade: Literal[1, "top", None] = None
    labels: set[str] = set()


class Part(BaseModel):
    name: str
    parts: list["Part"]
    spare: "Part | None"


def ref(name, **beside):
    return {"$ref": f"#/$defs/{name}", **beside}


def defs(**definitions):
    return {"$defs": definitions}


BY_MAIL = obj({"via": {"const": "mail"}, "address": TEXT})
BY_PHONE = obj({"via": {"const": "phone"}, "number": COUNT, "hour": COUNT}, ["via", "number"])
CONTACTS = [{"via": "mail", "address": "a"}, {"via": "phone", "number": 1}]
ONE_KEY = [{"required": ["id"]}, {"required": ["name"]}]
KEYWORDS = ["title", "type", "default", "pattern", "properties", "required", "$ref", "enum"]
ORDER = {"payment": {"kind": "voucher"}, "price": "1.5", "day": "2030-01-02", "spot": [1.5, "x"]}

CAN_BE_STRICT = {
    "pydantic": (Order.model_json_schema(), [ORDER, ORDER | {"speed": "fast", "grade": "top"}]),
    "root oneOf": ({"oneOf": [BY_MAIL, BY_PHONE]}, CONTACTS),
    "root anyOf of references": (
        {"anyOf": [ref("Mail"), ref("Phone")], **defs(Mail=BY_MAIL, Phone=BY_PHONE)},
        CONTACTS,
    ),
    "root allOf": (
        {"allOf": [ref("A"), obj({"a": {"maximum": 5}, "b": TEXT})], **defs(A=obj({"a": COUNT}))},
        [{"a": 1, "b": "x"}],
    ),
    "root reference": (ref("Mail", **defs(Mail=BY_MAIL)), CONTACTS[:1]),
    "either key": (obj({"id": COUNT, "name": TEXT}, [], oneOf=ONE_KEY), [{"id": 1}, {"name": ""}]),
    "either key, nested": (
        obj({"who": obj({"id": COUNT, "name": TEXT}, [], anyOf=ONE_KEY)}),
        [{"who": {"id": 1}}],
    ),
    "a type beside a union": (
        obj({"a": {"type": "string", "anyOf": [{"format": "email"}, {"maxLength": 0}]}}),
        [{"a": ""}],
    ),
    "a reference that gains properties": (
        obj({"to": ref("Mail", properties={"copy": TEXT})}, **defs(Mail=BY_MAIL)),
        [{"to": CONTACTS[0] | {"copy": "b"}}],
    ),
    "pointers and anchors": (
        obj(
            {
                "a/b": TEXT | {"$anchor": "t"},
                "c": {"$ref": "#/properties/a~1b"},
                "d": {"$ref": "#t"},
            }
        ),
        [{"a/b": "", "c": "", "d": ""}],
    ),
    "type lists": (
        obj(
            {
                "a": {"type": ["integer", "string"]},
                "b": {"type": ["string", "null"], "enum": ["x", None]},
            }
        ),
        [{"a": 1, "b": None}, {"a": "", "b": "x"}],
    ),
    "a forbidden property": (obj({"a": TEXT, "b": False}, ["a"]), [{"a": ""}]),
    "names like keywords": (obj(dict.fromkeys(KEYWORDS, TEXT)), [dict.fromkeys(KEYWORDS, "")]),
    "a default that fails": (obj({"a": COUNT | {"default": "none"}}, []), [{}, {"a": 1}]),
    "an older tuple": (
        obj({"a": {"type": "array", "items": [COUNT, TEXT], "additionalItems": False}}),
        [{"a": [1, ""]}],
    ),
}


@pytest.mark.parametrize(("dialect", "strict"), MODES)
@pytest.mark.parametrize("case", CAN_BE_STRICT)
def test_exports_obey_the_rules_and_allow_correct_calls(case, dialect, strict):
    schema, calls = CAN_BE_STRICT[case]
    before = copy.deepcopy(schema)
    exported = export(schema, dialect, strict)
    assert exported[1] == (strict and dialect != "gemini")
    assert all(allows_call(exported, dialect, call) for call in calls)
    assert not allows_call(exported, dialect, dict.fromkeys(calls[-1], ((),)))
    assert schema == before
    assert json.dumps(export(schema, dialect, strict)) == json.dumps(exported)


@pytest.mark.parametrize(("dialect", "strict"), MODES)
def test_properties_keep_their_order(dialect, strict):
    schema, _ = export(Order.model_json_schema(), dialect, strict)
    assert list(schema["properties"]) == list(Order.model_fields)


@pytest.mark.parametrize(("dialect", "strict"), MODES)
def test_recursion_is_kept_and_is_strict_only_for_openai(dialect, strict):
    exported = export(Part.model_json_schema(), dialect, strict)
    leaf = {"name": "bolt", "parts": [], "spare": None}
    assert exported[1] == (strict and dialect.startswith("openai"))
    assert allows_call(exported, dialect, leaf | {"parts": [leaf | {"spare": leaf}]})
    assert not allows_call(exported, dialect, leaf | {"parts": [leaf | {"name": 1}]})


def test_gemini_hears_in_words_that_a_recursive_property_is_required():
    part = export(Part.model_json_schema(), "gemini")[0]["$defs"]["Part"]
    assert (part["required"], part["description"]) == (["name"], "Must have parts, spare.")


@pytest.mark.parametrize(
    "form", [TEXT, {"enum": ["a"]}, {"const": "a"}, ref("A"), {"anyOf": [TEXT, COUNT]}]
)
def test_openai_strict_makes_optionals_nullable_and_nothing_else(form):
    original = obj({"needed": form, "extra": form}, ["needed"], **defs(A=TEXT))
    schema, _ = export(original, "openai-chat", strict=True)
    assert accepts(schema, {"needed": "a", "extra": None})
    assert not accepts(schema, {"needed": None, "extra": "a"})


@pytest.mark.parametrize(
    ("dialect", "form", "description"),
    [
        ("anthropic", COUNT | {"minimum": 1, "exclusiveMaximum": 9}, "At least 1. Less than 9."),
        (
            "anthropic",
            TEXT | {"description": "Code", "minLength": 1},
            "Code. At least 1 character.",
        ),
        ("anthropic", TEXT | {"pattern": r"\bx"}, r"Must match the pattern \bx"),
        ("anthropic", {"type": "array", "items": TEXT, "minItems": 2}, "At least 2 items."),
        ("anthropic", ref("A", maximum=3), "At most 3."),
        ("openai-chat", TEXT | {"format": "uri", "default": "é"}, 'Format: uri. Default: "é".'),
        ("openai-chat", TEXT | {"pattern": "^(?!x)"}, "Must match the pattern ^(?!x)"),
        ("openai-chat", {"enum": ['5"', "6"]}, r'One of: "5\"", "6".'),
        ("openai-chat", TEXT | {"not": {"const": "x"}}, 'Must not match {"const": "x"}.'),
        ("openai-chat", {"oneOf": [TEXT, COUNT]}, "Must fit exactly one of the options."),
        (
            "openai-chat",
            {"type": "array", "prefixItems": [COUNT, TEXT], "items": False},
            "Items in order: integer; string.",
        ),
        ("gemini", {"type": "array", "items": TEXT, "uniqueItems": True}, "Items must be unique."),
        ("gemini", {"const": True}, "One of: true."),
        ("gemini", COUNT | {"multipleOf": 5, "x-internal": 1}, "A multiple of 5."),
        (
            "gemini",
            {"type": "object", "patternProperties": {"^x": TEXT}, **CLOSED},
            "Keys that match ^x take string. No other keys.",
        ),
    ],
)
def test_a_dropped_constraint_is_restated(dialect, form, description):
    schema, _ = export(obj({"a": form}, **defs(A=COUNT)), dialect, strict=True)
    assert schema["properties"]["a"]["description"] == description


def test_a_root_union_says_which_keys_belong_together():
    schema, _ = export({"oneOf": [BY_MAIL, BY_PHONE]}, "anthropic")
    assert schema["required"] == ["via"]
    assert schema["description"] == (
        'Give exactly one of these sets: (via = "mail", address); '
        '(via = "phone", number, optional hour).'
    )


def test_a_plain_export_keeps_what_the_provider_takes():
    schema = obj({"a": {"oneOf": [TEXT | {"minLength": 2}, COUNT], "default": 1}})
    assert export(schema, "openai-chat") == (schema, False)


def test_unused_definitions_are_left_out():
    schema, is_strict = export(obj({"a": TEXT}, **defs(Unused=True)), "anthropic", strict=True)
    assert is_strict
    assert "$defs" not in schema


@pytest.mark.parametrize(("dialect", "strict"), MODES)
@pytest.mark.parametrize(
    "double",
    [
        lambda link: obj({"a": link, "b": link}),
        lambda link: obj({name: link | {"required": ["a"]} for name in "ab"}),
        lambda link: {"allOf": [link, dict(link)]},
        lambda link: {"properties": {"a": TEXT}, "anyOf": [link, dict(link)]},
    ],
)
def test_references_that_double_at_each_step_do_not_explode(double, dialect, strict):
    steps = {f"D{n}": double(ref(f"D{n + 1}")) for n in range(60)}
    schema, _ = export(ref("D0", **defs(**steps, D60=obj({"a": TEXT}))), dialect, strict)
    assert len(json.dumps(schema)) < 500_000


@pytest.mark.parametrize(("dialect", "strict"), MODES)
def test_a_reference_that_merges_into_itself_ends(dialect, strict):
    node = obj({"name": TEXT, "next": ref("Node", required=["name"])}, [])
    exported = export(ref("Node", **defs(Node=node)), dialect, strict)
    assert allows_call(exported, dialect, {"next": {"name": "a", "next": {"name": "b"}}})


@pytest.mark.parametrize(("dialect", "strict"), MODES)
@pytest.mark.parametrize("other", [{"type": "object"}, obj({"name": TEXT}, ["name", "id"])])
def test_one_branch_does_not_narrow_a_key_that_another_leaves_free(other, dialect, strict):
    exported = export({"anyOf": [obj({"id": COUNT}), other]}, dialect, strict)
    assert allows_call(exported, dialect, {"id": "seven", "name": "a"})


def test_a_wide_intersection_merges():
    parts = [obj({"size": COUNT | {"minimum": least}}) for least in range(1200)]
    schema, _ = export({"allOf": parts}, "gemini")
    assert schema["properties"] == {"size": COUNT | {"minimum": 1199}}
