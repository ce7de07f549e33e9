import itertools
from collections import deque
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from types import MappingProxyType
from typing import Any

import pytest
from pydantic import BaseModel, Field, SecretStr, computed_field, field_serializer

from tests.results.support import PNG, engine_for, result_of, strict_json
from toolrail import Caller, Image
from toolrail.policies import Cache, Shape

NAN, INF = float("nan"), float("inf")


class Box(BaseModel):
    number: float = 0
    anything: Any = None


class Ratio(BaseModel):
    @computed_field
    def share(self) -> float:
        return NAN


class Card(BaseModel):
    number: str = Field(serialization_alias="cardNumber")
    pin: SecretStr
    scan: bytes = Field(b"\xff", exclude=True)

    @field_serializer("number", when_used="json")
    def mask(self, number):
        return number[-2:]


class Photo(BaseModel):
    taken: date
    image: Image


@dataclass
class Point:
    x: Any


class Level(Enum):
    LOW = "low"
    ENDLESS = INF


def cycle():
    items = []
    items.append({"again": items})
    return items


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


CARD = Card(number="1234", pin="0000")
CARD_JSON = {"cardNumber": "34", "pin": "**********"}


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ('a "NaN" \n 北京', 'a "NaN" \n 北京'),
        (None, None),
        ({"price": Decimal("19.90"), "big": 2**70}, {"price": "19.90", "big": 2**70}),
        ({date(2026, 1, 2): {1}, 3: (Level.LOW,)}, {"2026-01-02": [1], "3": ["low"]}),
        (Point(deque([date(2026, 1, 2)])), {"x": ["2026-01-02"]}),
        ([{"a": 1}.keys(), MappingProxyType({"b": 2})], [["a"], {"b": 2}]),
        (CARD, CARD_JSON),
        ({date(2026, 1, 2): CARD}, {"2026-01-02": CARD_JSON}),
    ],
)
async def test_content_is_json(value, expected):
    result = await result_of(value)
    assert strict_json(result.content) == expected
    assert result.value is value


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (NAN, "not finite"),
        ({"a": [1, INF]}, "not finite at a.1"),
        ([Box(number=NAN)], "not finite at 0.number"),
        (Box(anything={"a": -INF}), "not finite at anything.a"),
        (Box(anything=NAN), "not finite at anything"),
        (Ratio(), "not finite at share"),
        (Point({NAN}), "not finite at x.0"),
        ({"a": Decimal("NaN")}, "not finite at a"),
        ({"a": Decimal("sNaN")}, "not finite at a"),
        ({"a": {INF: 1}}, "not finite at a"),
        ({"a": Level.ENDLESS}, "not finite at a"),
        (cycle(), "contains itself at 0.again"),
        (nested(5000), "nested too deeply"),
        ({"a": "\ud800"}, "not valid Unicode at a"),
        ({"\ud800": 1}, "not valid Unicode"),
        (itertools.count(), "an iterator"),
        ({"a": [itertools.count()]}, "in place of a list at a.0"),
        (Box(anything=itertools.count()), "in place of a list at anything"),
        ({"a": object()}, "cannot hold at a"),
        ({"a": Point(print)}, "cannot hold at a.x"),
        ({b"key": 1}, "a key"),
        ([10**5000], "cannot hold"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_what_json_cannot_hold_is_invalid(value, words):
    result = await result_of(value)
    assert (result.error.code, result.error.transient) == ("invalid_result", False)
    assert words in result.content


async def test_an_exception_stays_in_the_log(caplog):
    class Broken(BaseModel):
        @computed_field
        def total(self) -> int:
            raise RuntimeError("password=hunter2")

    result = await result_of({"order": Broken()})
    assert result.error.fields == ("order",)
    assert "hunter2" not in result.content
    assert result.error.reference in caplog.text


async def test_a_write_is_said_to_have_taken_effect():
    result = await result_of(NAN, effect="write")
    assert result.error.code == "invalid_result"
    assert "took effect" in result.content


@pytest.mark.parametrize("data", [b"plain text", bytearray(b"\xff\x00"), memoryview(b"abc")])
async def test_bytes_become_a_handle(data):
    result = await result_of({"files": [Box(anything=data)]})
    placeholder = strict_json(result.content)["files"][0]["anything"]
    assert placeholder.pop("handle").startswith("res_")
    assert placeholder == {"media_type": "application/octet-stream", "bytes": len(data)}
    assert result.images == ()


@pytest.mark.parametrize(
    ("data", "media_type"),
    [
        (PNG, "image/png"),
        (b"\xff\xd8\xff\xe0", "image/jpeg"),
        (b"GIF89a..", "image/gif"),
        (b"RIFF\n\0\0\0WEBPVP8 ", "image/webp"),
    ],
)
async def test_bytes_that_are_plainly_a_picture_become_an_image(data, media_type):
    result = await result_of(data)
    assert result.images == (Image(data, media_type),)
    assert strict_json(result.content)["media_type"] == media_type
    assert result.value == data


async def test_an_image_may_be_a_field_of_a_model():
    image = Image(b"x", "image/png")
    result = await result_of(Photo(taken=date(2026, 1, 2), image=image), annotation=Photo)
    assert result.images == (image,)
    assert strict_json(result.content)["taken"] == "2026-01-02"


async def test_a_hidden_image_is_not_sent():
    result = await result_of({"passport": PNG + b"1", "avatar": PNG}, Shape(hidden=["passport"]))
    assert result.images == (Image(PNG, "image/png"),)
    assert list(strict_json(result.content)) == ["avatar"]


async def test_images_stay_within_what_providers_accept():
    result = await result_of([PNG + bytes(4_000_000), *[PNG] * 110])
    placeholders = strict_json(result.content)
    assert result.images == (Image(PNG, "image/png"),) * 20
    assert [bool(each["handle"]) for each in placeholders] == [True] * 100 + [False] * 11


async def test_each_caller_of_a_shared_cache_gets_a_handle_of_its_own():
    engine = engine_for({"file": b"text"}, Cache(60, shared=True))
    callers = [Caller("ann"), Caller("bob")]
    results = [await engine.call("get", caller=caller) for caller in callers]
    for caller, result in zip(callers, results, strict=True):
        handle = strict_json(result.content)["file"]["handle"]
        read = await engine.call("read_result", {"handle": handle}, caller)
        assert read.value["result"] == "text"
