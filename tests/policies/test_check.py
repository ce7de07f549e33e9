from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal, Protocol, TypedDict

import pytest
from pydantic import BaseModel, Field, field_validator, model_validator

from tests.results.support import PNG, result_of, returning, strict_json
from toolrail import Caller, Context, DefinitionError, Engine, tool
from toolrail.policies import Breaker, Check, Fallback
from toolrail.policies.check import RunningMean
from toolrail.testing import FakeClock


class Weather(BaseModel):
    city: str = Field(alias="cityName")
    degrees: Annotated[float, Field(le=60)]


class Forecast(Weather):
    day: int = 1


class Row(TypedDict):
    id: int


@dataclass
class Point:
    x: int


class Named(Protocol):
    name: str


class Picky(BaseModel):
    token: str

    @model_validator(mode="before")
    @classmethod
    def rename(cls, data):
        return {"token": data.pop("old")} if "old" in data else data

    @field_validator("token")
    @classmethod
    def known(cls, token):
        if token == "SECRET":
            raise ValueError(f"{token} is unknown")
        return token


def scripted(values, *policies):
    values = iter(values)

    @tool(effect="read", policies=policies)
    async def get(ctx: Context, city: str = ""):
        value, confidence = next(values)
        if confidence is not None:
            ctx.confidence(confidence)
        return value

    clock = FakeClock()
    engine = Engine([get], clock=clock)
    return lambda *arguments, **options: clock.run(engine.call("get", *arguments, **options))


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (float, 1),
        (float, Decimal("1.5")),
        (str, date(2026, 1, 2)),
        (Weather, {"cityName": "Oslo", "degrees": 1, "extra": True}),
        (Weather, {"city": "Oslo", "degrees": 1}),
        (list[Weather], [Forecast(cityName="Oslo", degrees=1)]),
        (dict[str, Any], Point(1)),
        (dict[str, int], {1: 2}),
        (Point, {"x": 1}),
        (list[Row], ({"id": 1},)),
        (Row | None, None),
        (Iterable[int], [1]),
        (bytes, b"\xff"),
        (dict[str, bytes], {"a": PNG}),
        (Named, {"name": "x"}),
        ("NotDefined", 1),
        (type(None), "done"),
    ],
)
async def test_the_return_type_admits_what_a_programmer_would_return(annotation, value):
    result = await result_of(value, annotation=annotation)
    assert result.ok, result.content
    assert result.value is value


@pytest.mark.parametrize(
    ("annotation", "value", "words"),
    [
        (str, None, "it should be a valid string"),
        (dict[str, Any], [1], "it should be an object"),
        (Weather, {"cityName": "Oslo"}, "'degrees' is missing"),
        (Weather, {"cityName": "Oslo", "degrees": 999}, "'degrees' should be less than or equal"),
        (list[Row | Point], [{"id": 1}, {"id": "SECRET"}], "'1.id' is not valid (int_parsing)"),
        (Literal["a"], "SECRET", "it should be 'a'"),
        (Picky, {"token": "SECRET"}, "'token' is not valid"),
        (list[int], ["SECRET"] * 5000, "and at least 992 more"),
    ],
)
async def test_the_return_type_is_checked_by_default(annotation, value, words):
    engine = Engine([returning(value, annotation=annotation)])
    for _ in range(2):
        result = await engine.call("get")
        assert (result.error.code, result.error.transient) == ("invalid_result", False)
        assert words in result.content
        assert "SECRET" not in result.content


async def test_a_validator_cannot_alter_the_value():
    assert (await result_of({"old": "x"}, annotation=Picky)).value == {"old": "x"}


async def test_the_return_type_check_can_be_turned_off():
    assert (await result_of(1, Check(return_type=False), annotation=str)).ok


SCHEMA = {
    "properties": {
        "n": {"maximum": 60},
        "tokens": {"additionalProperties": False, "properties": {}},
    },
    "required": ["n"],
}


@pytest.mark.parametrize(
    ("settings", "good", "bad", "words"),
    [
        ({"schema": SCHEMA}, {"n": 1}, {"n": 999}, "'n' is greater than the maximum of 60"),
        ({"schema": SCHEMA}, {"n": 1}, {}, "'n' is missing"),
        ({"schema": SCHEMA}, {"n": 1}, {"n": 1, "tokens": {"999": 1}}, "'tokens' breaks"),
        ({"required": ["a.b"]}, {"a": [{"b": 0}]}, {"a": [{"b": 0}, {}]}, "'a.1.b' is missing"),
        ({"required": ["a.b"]}, {"a": []}, {"a": None}, "'a.b' is missing"),
        ({"not_empty": ["a"]}, {"a": 0}, {"a": " \n"}, "'a' is empty"),
        ({"not_empty": [""]}, [0], [], "it is empty"),
        ({"ranges": {"a": (0, 60)}}, {"a": Decimal("60")}, {"a": 999}, "'a' is above 60"),
        ({"ranges": {"a": (0, None)}}, {}, {"a": [1, -999]}, "'a.1' is below 0"),
        ({"ranges": {"a": (0, 1)}}, {"a": None}, {"a": "NaN"}, "'a' is not a number"),
        ({"custom": {"a": lambda a: a < 5}}, {"a": 1}, {"a": 999}, "'a' did not pass a check"),
        ({"custom": {"": lambda v: v["a"]}}, {"a": 1}, {}, "it could not be checked"),
    ],
)
async def test_trust_checks(settings, good, bad, words):
    assert (await result_of(good, Check(**settings))).ok
    result = await result_of(bad, Check(**settings))
    assert result.error.code == "invalid_result"
    assert words in result.content
    assert "999" not in result.content.partition("(reference")[0]


async def test_a_doubtful_result_can_pass_marked_degraded():
    result = await scripted([(5, 0.4)], Check(min_confidence=0.8, on_failure="degrade"))()
    assert (result.value, result.degraded) == (5, True)
    assert strict_json(result.content) == {
        "degraded": True,
        "note": "This result is doubtful: it has a confidence of 0.4, under 0.8.",
        "result": 5,
    }


async def test_a_retry_forgets_the_earlier_confidence():
    answers = [(float("nan"), None), ("guess", 0.1), ("fact", None)]
    result = await scripted(answers, Check(min_confidence=0.5, on_failure="retry"))()
    assert (result.value, result.degraded) == ("fact", False)


async def test_bad_results_do_not_open_the_breaker():
    check = Check(required=[""], on_failure="retry")
    call = scripted([(None, None)] * 3 + [(1, None)], check, Breaker(failures=2))
    assert (await call()).error.code == "invalid_result"
    assert (await call()).value == 1


async def test_a_fallback_answers_for_a_bad_result():
    call = scripted([([1], None), ([], None)], Check(not_empty=[""]), Fallback(ttl=60))
    await call()
    result = await call()
    assert (result.value, result.degraded) == ([1], True)


async def test_filling_names_each_field_and_rebuilds_the_value():
    async def estimate(weather):
        return len(weather["cityName"])

    value = [{"cityName": "Oslo", "degrees": 999}, {"degrees": 1}]
    check = Check(fill={"degrees": estimate, "cityName": "unknown"})
    result = await result_of(value, check, annotation=list[Weather])
    assert result.value == [
        Weather(cityName="Oslo", degrees=4),
        Weather(cityName="unknown", degrees=1),
    ]
    assert result.degraded
    assert result.notes == ("Filled in, not from get: 0.degrees, 1.cityName.",)
    assert value[0]["degrees"] == 999


async def test_filling_keeps_bytes():
    result = await result_of({"logo": PNG}, Check(fill={"name": "?"}))
    assert result.value == {"logo": PNG, "name": "?"}
    assert len(result.images) == 1


@pytest.mark.parametrize("source", [999, lambda: 1 / 0, lambda: float("nan"), RunningMean()])
async def test_a_fill_that_does_not_help_leaves_a_failure(source):
    result = await result_of({"a": -1}, Check(ranges={"a": (0, 9)}, fill={"a": source}))
    assert (result.error.code, result.error.fields) == ("invalid_result", ("a",))


async def test_an_absent_object_is_not_made_up():
    result = await result_of({}, Check(fill={"now.degrees": 1}))
    assert result.error.fields == ("now.degrees",)


async def test_a_running_mean_is_of_the_latest_good_values_of_one_caller_and_series():
    readings = [({"t": t}, None) for t in (50.0, 1.0, 2.0, 999, None, None, None)]
    check = Check(ranges={"t": (0, 60)}, fill={"t": RunningMean(2, per=["city"])})
    call, oslo = scripted(readings, check), {"city": "Oslo"}
    assert [(await call(oslo)).value["t"] for _ in range(5)] == [50, 1, 2, 1.5, 1.5]
    assert not (await call({"city": "Rome"})).ok
    assert not (await call(oslo, caller=Caller("bob"))).ok


async def test_a_write_with_a_bad_result_took_effect_and_is_not_run_again():
    runs = []

    @tool(idempotent=True)
    async def pay() -> Row:
        runs.append(1)
        return {}

    engine = Engine([pay], policies=[Check(on_failure="retry")])
    for _ in range(2):
        result = await engine.call("pay", key="k")
        assert (result.error.code, result.error.transient) == ("invalid_result", False)
        assert "took effect" in result.content
    assert runs == [1]


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"on_failure": "ignore"}, '"degrade"'),
        ({"on_failure": "retry"}, "has taken effect"),
        ({"min_confidence": 80}, "up to 1"),
        ({"required": "id"}, r"Write \['id'\]"),
        ({"ranges": {"a": (5, 1)}}, "least, greatest"),
        ({"ranges": ["a"]}, "a dict"),
        ({"custom": {"a": True}}, "a function"),
        ({"fill": {"a": object()}}, "JSON data or a function"),
        ({"fill": {"a": RunningMean(per=["town"])}}, "no such parameter"),
        ({"schema": {"type": "text"}}, "not usable"),
    ],
)
def test_mistakes_name_their_fix(settings, fix):
    with pytest.raises(DefinitionError, match=fix):
        Engine([returning(1, Check(**settings), effect="write")])
