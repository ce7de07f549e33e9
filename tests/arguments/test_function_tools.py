import dataclasses
import enum
import math
import subprocess
import sys
import typing
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NotRequired, TypeVar
from uuid import UUID

import pydantic
import pytest
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from tests.arguments.support import from_function, of_type, refusal

T = TypeVar("T")
LONG = "0.12345678901234567890123456789012345"


class Size(enum.IntEnum):
    SMALL = 1


class Tree(BaseModel):
    label: str = Field(alias="Label")
    weight: int = 0
    children: list["Tree"] = []


class Booking(BaseModel):
    day: date
    seats: tuple[int, int]

    @model_validator(mode="before")
    @classmethod
    def unchanged(cls, data):
        return data


class Chain(typing.TypedDict):
    link: int
    next: NotRequired["Chain"]


class Box(typing.TypedDict, Generic[T], total=False):
    item: T


@dataclasses.dataclass
class Crate:
    box: Box[int]


@pydantic.dataclasses.dataclass
class Fee:
    amount: Decimal


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]


@pytest.mark.parametrize(
    ("annotation", "sent", "received"),
    [
        (int, "3.0", 3),
        (int, "9007199254740993.0", 9007199254740993),
        (list[int | None], "[1e2]", [100]),
        (float, "3", 3.0),
        (int | str, '"3"', "3"),
        (Size, "1", Size.SMALL),
        (Literal[1, "a"], "1", 1),
        (date, '"2030-01-02"', date(2030, 1, 2)),
        (datetime, '"2030-01-02T03:00:00"', datetime(2030, 1, 2, 3)),
        (Decimal, "19.90", Decimal("19.90")),
        (Decimal | None, LONG, Decimal(LONG)),
        (Annotated[Decimal, Field(gt=0)], LONG, Decimal(LONG)),
        (Decimal, f'"{LONG}"', Decimal(LONG)),
        (dict[str, Fee], f'{{"a": {{"amount": {LONG}}}}}', {"a": Fee(Decimal(LONG))}),
        (tuple[Decimal, float, Any], "[0.1, 0.1, 0.1]", (Decimal("0.1"), 0.1, 0.1)),
        (UUID, f'"{UUID(int=5)}"', UUID(int=5)),
        (set[int], "[1]", {1}),
        (dict[int, str], '{"1": "a"}', {1: "a"}),
        (
            Tree,
            '{"Label": "a", "children": [{"Label": "b", "other": 1}]}',
            Tree(Label="a", children=[Tree(Label="b")]),
        ),
        (
            Booking,
            '{"day": "2030-01-02", "seats": [1, 2]}',
            Booking(day="2030-01-02", seats=(1, 2)),
        ),
        (Chain, '{"link": 1, "next": {"link": 2, "other": 3}}', {"link": 1, "next": {"link": 2}}),
        (list[Crate], '[{"box": {"item": 1}}, {"box": {}}]', [Crate({"item": 1}), Crate({})]),
        (Annotated[Cat | Dog, Field(discriminator="kind")], '{"kind": "dog"}', Dog(kind="dog")),
        (Annotated[list[str], BeforeValidator(str.split)], '"a b"', ["a", "b"]),
    ],
)
def test_valid_values_arrive_typed_and_unrepaired(annotation, sent, received):
    text = f'{{"value": {sent}}}'
    values, kept, repairs = of_type(annotation).check(text)
    assert repr(values["value"]) == repr(received)
    assert kept is text
    assert repairs == ()


@pytest.mark.parametrize(
    ("annotation", "sent", "field"),
    [
        *[(kind, "true", "value") for kind in (int, float, Decimal, Size, Literal[1, "a"])],
        (Literal[True], "1", "value"),
        (float, "1" + "0" * 400, "value"),
        (Decimal, '"NaN"', "value"),
        (Annotated[Decimal, Field(decimal_places=2)], "1.0000000000000000001", "value"),
        (datetime, '"20300102"', "value"),
        (set[int], "[1, 1]", "value"),
        (dict[str, Any], '{"a": 1e400}', "value.a"),
        (Booking, '{"day": "2030-01-02", "seats": [1, true]}', "value.seats.1"),
        (Crate, '{"box": {"item": "x"}}', "value.box.item"),
        (Cat | Dog, '{"kind": "cow"}', "value.kind"),
    ],
)
def test_invalid_values_name_their_field(annotation, sent, field):
    refused = refusal(of_type(annotation), f'{{"value": {sent}}}')
    assert (refused.code, refused.fields) == ("invalid_arguments", (field,))


def test_repair_keeps_every_digit():
    values, text, _ = of_type(Decimal).check(f"{{value: {LONG},}}")
    assert (values, text) == ({"value": Decimal(LONG)}, f'{{"value":{LONG}}}')


def test_defaults_are_filled_in_and_null_means_not_given():
    def plant(
        tree: Tree,
        rows: int = Field(default=2, gt=0),
        notes: list[str] = [],  # noqa: B006
        start: Annotated[int, Field(alias="from")] = 7,
        reach: float = math.inf,
    ): ...

    parameters = from_function(plant)
    values, text, _ = parameters.check({"tree": {"Label": "a", "weight": None}, "rows": None})
    assert values == {
        "tree": Tree(Label="a"),
        "rows": 2,
        "notes": [],
        "start": 7,
        "reach": math.inf,
    }
    assert text == '{"tree":{"Label":"a"}}'
    values["notes"].append("mine")
    again = parameters.check({"tree": {"Label": "a"}, "from": 1})[0]
    assert (again["notes"], again["start"]) == ([], 1)
    assert parameters.schema["required"] == ["tree"]
    assert parameters.schema["properties"]["reach"] == {"type": "number"}


def test_python_values_in_a_dict_are_copied():
    def store(tree: Tree, at: datetime, size: Size, amount: Decimal, extra: Any): ...

    raw = {
        "tree": Tree(Label="a"),
        "at": datetime(2030, 1, 2, tzinfo=UTC),
        "size": Size.SMALL,
        "amount": Decimal(LONG),
        "extra": [[]],
    }
    values, _, repairs = from_function(store).check(raw)
    assert (values, repairs) == (raw, ())
    assert values["tree"] is not raw["tree"]
    assert values["extra"][0] is not raw["extra"][0]


def test_any_parameter_name_works():
    def odd(schema: int, model_config: int, json: int, _x: int, title: int, type: int): ...

    sent = dict.fromkeys(["schema", "model_config", "json", "_x", "title", "type"], 1)
    assert from_function(odd).check(sent)[0] == sent
    assert list(from_function(odd).schema["properties"]) == list(sent)


def test_schema_is_closed_at_the_top_and_has_only_chosen_titles():
    def pack(crate: Crate, tree: Tree, size: Size, n: Annotated[int, Field(title="Count")]): ...

    schema = from_function(pack).schema
    assert (schema["type"], schema["additionalProperties"]) == ("object", False)
    assert schema["properties"]["n"].pop("title") == "Count"
    assert "title" not in str(schema)
    assert "additionalProperties" not in str(schema["$defs"])


@pytest.mark.parametrize("kind", [ValueError, KeyError, AssertionError])
def test_only_a_validators_value_error_reaches_the_model(kind, caplog):
    def fail(value):
        raise kind("sold out")

    refused = refusal(of_type(Annotated[int, AfterValidator(fail)]), '{"value": 1}')
    assert refused.code == "invalid_arguments"
    assert ("sold out" in refused.message) == (kind is ValueError)
    assert ("sold out" in caplog.text) == (kind is not ValueError)


class Plus(BaseModel):
    op: Literal["+"]
    of: "Plus | Minus | int"


class Minus(BaseModel):
    op: Literal["-"]
    of: "Plus | Minus | int"


class Not(BaseModel):
    op: Literal["not"]
    of: "Annotated[Not | Maybe, Field(discriminator='op')] | int"


class Maybe(Not):
    op: Literal["maybe"]


def test_work_on_recursive_unions_is_bounded():
    def nested(op, depth, leaf):
        return '{"value": ' + f'{{"op": "{op}", "of": ' * depth + leaf + "}" * (depth + 1)

    untagged = of_type(Plus | Minus)
    assert untagged.check(nested("-", 12, "1"))[0]["value"].op == "-"
    assert refusal(untagged, nested("-", 15, "true")).fields == ("value" + ".of" * 15,)
    assert refusal(untagged, nested("-", 90, "1")).code == "too_large"
    assert of_type(Not).check(nested("not", 90, "1"))[0]["value"].op == "not"


def test_a_valid_call_imports_nothing_heavy():
    script = """
import datetime, decimal, sys
from toolrail.arguments import compile_parameters
from toolrail.core.limits import Limits
from toolrail.core.tool import Tool

def pay(day: datetime.date, amount: decimal.Decimal):
    "Pay."

parameters = compile_parameters(Tool(pay), Limits())
assert parameters.schema and parameters.check('{"day": "2030-01-02", "amount": 1.5}')
print({"jsonschema_rs", "docstring_parser"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
