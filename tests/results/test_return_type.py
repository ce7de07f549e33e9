from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import partial
from typing import TypedDict

import pytest
from pydantic import BaseModel, Field

from tests.results.support import returning
from toolrail import Tool
from toolrail.results.return_type import ReturnType


class Receipt(BaseModel):
    amount: Decimal = Field(alias="Amount")


class Row(TypedDict):
    day: date


@pytest.mark.parametrize(
    ("annotation", "text", "expected"),
    [
        (Receipt, '{"Amount":"1.50"}', Receipt(Amount=Decimal("1.50"))),
        ("list[Row] | None", '[{"day":"2026-01-02"}]', [{"day": date(2026, 1, 2)}]),
        (Receipt, '{"other":1}', {"other": 1}),
        (None, '{"a":[1]}', {"a": [1]}),
        ("Unknown", "[1]", [1]),
        (Tool, "[1]", [1]),
        (int, "not JSON", "not JSON"),
    ],
)
def test_load(annotation, text, expected):
    tool = returning(None, annotation=annotation)
    tool.namespace = globals()
    assert ReturnType(tool).load(text) == expected


def test_load_finds_local_types_through_partials_and_methods():
    class Shop:
        @dataclass
        class Order:
            id: int

        def order(self, id: int) -> "Order": ...

    for function in (Shop().order, partial(Shop().order, id=1)):
        assert ReturnType(Tool(function, name="order")).load('{"id":1}') == Shop.Order(1)
