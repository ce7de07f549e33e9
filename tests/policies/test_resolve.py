from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel

from toolrail import Caller, DefinitionError, Engine, Tool, ToolError, tool
from toolrail.policies import Resolve
from toolrail.policies.resolve import Ambiguous
from toolrail.testing import FakeClock, ScriptedTurn

CITIES = {"北京": "101010100", "New York": "NYC", "朝阳": ["北京朝阳", "辽宁朝阳"]}


class Leg(BaseModel):
    city: str
    stops: list[str] | None = None


def travel(fields, clock=None):
    @tool(effect="read", policies=[Resolve(fields)])
    async def trip(
        city: str = "", legs: list[Leg] | None = None, price: Decimal = Decimal(0), user: int = 0
    ) -> str:
        return str(price)

    return Engine([trip], clock=clock)


@pytest.mark.parametrize(
    ("sent", "city", "repairs"),
    [
        ("北京", "101010100", ("resolved",)),
        (" ｎｅｗ　YORK ", "NYC", ("resolved",)),
        ("101010100", "101010100", ()),
        ("Oslo", "Oslo", ()),
    ],
)
async def test_aliases(sent, city, repairs):
    result = await travel({"city": CITIES}).call("trip", {"city": sent})
    assert (result.arguments, result.repairs) == ({"city": city}, repairs)


async def test_a_valid_value_is_never_altered():
    @tool(effect="read")
    async def country(code: Literal["NO", "SE", "none"], other: list[Literal["NO"]], free: str): ...

    table = {"no": "none", "NONE": "nothing"}
    resolve = Resolve({"code": table, "other": table, "free": table})
    sent = {"code": "NO", "other": ["NO"], "free": "none"}
    result = await Engine([country], policies=[resolve]).call("country", sent)
    assert (result.arguments, result.repairs) == (sent, ())


async def test_paths_reach_nested_fields_and_list_items():
    engine = travel({"legs.city": CITIES, "legs.stops": CITIES})
    sent = {"city": "北京", "legs": [{"city": "北京"}, {"city": "x", "stops": ["y", "new york"]}]}
    assert (await engine.call("trip", sent)).arguments == {
        "city": "北京",
        "legs": [{"city": "101010100"}, {"city": "x", "stops": ["y", "NYC"]}],
    }
    assert sent["legs"][0] == {"city": "北京"}


async def test_other_repairs_and_every_digit_are_kept():
    sent = '{"arguments": {"city": "北京", "price": 0.12345678901234567890123,}}'
    result = await travel({"city": CITIES}).call("trip", sent)
    assert result.value == "0.12345678901234567890123"
    assert result.repairs == ("trailing-comma", "wrapper", "resolved")


async def test_ambiguity_is_refused_with_the_candidates():
    engine = travel({"city": {"us": "we", "US": "USA"}, "legs.city": CITIES})
    error = (await engine.call("trip", {"city": "Us", "legs": [{"city": "朝阳"}]})).error
    assert (error.code, error.fields) == ("invalid_arguments", ("city", "legs.0.city"))
    assert '"Us" could be "we" or "USA"' in error.message
    assert '"朝阳" could be "北京朝阳" or "辽宁朝阳"' in error.message
    assert (await engine.call("trip", {"city": "US"})).arguments == {"city": "USA"}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("me", '{"user":7}'),
        ("Sam", '"Sam" could be {"id":1} or {"id":2}'),
        ("gone", "'user' cannot be \"gone\": They have left."),
        ("other", "'user' must be an integer"),
        ("crash", "(unavailable): trip did not run: its arguments could not be looked up"),
        ("busy", "(unavailable): trip did not run: its arguments could not be looked up"),
        ("hang", "(unavailable): trip did not run: its arguments could not be looked up"),
    ],
)
async def test_a_function_resolves_refuses_or_leaves(name, expected):
    errors = {
        "Sam": Ambiguous({"id": 1}, {"id": 2}),
        "gone": ToolError("They have left."),
        "busy": ToolError("Busy.", retryable=True),
        "crash": OSError("secret"),
    }

    async def user_id(text, ctx):
        if text in errors:
            raise errors[text]
        await clock.sleep(60 if text == "hang" else 1)
        return int(ctx.caller.id) if text == "me" else None

    clock = FakeClock()
    engine = travel({"user": user_id}, clock)
    result = await clock.run(engine.call("trip", {"user": name}, Caller("7")))
    assert expected in (result.arguments_json or result.content)
    assert "secret" not in result.content


async def test_broken_calls_are_left_to_validation():
    engine = travel({"city": lambda text: pytest.fail("must not be asked")})
    assert (await engine.call("trip", '{"city": "a" "b"}')).error.code == "unparsable"
    assert (await engine.call("trip", {"city": 5})).error.code == "invalid_arguments"
    turn = await engine.session().respond(ScriptedTurn(("trip", {"city": "x"}), cut=True).body())
    assert turn.results[0].error.code == "truncated"


async def test_schema_tools_and_engine_wide_fields():
    schema = {"properties": {"city_id": {"type": "string", "enum": ["101010100"]}}}
    weather = Tool.from_schema(lambda city_id: city_id, name="weather", parameters=schema)
    engine = Engine([weather], policies=[Resolve({"city_id": CITIES, "day": "date"})])
    assert (await engine.call("weather", {"city_id": "北京"})).value == "101010100"


async def ask_for(phrase, timezone="Asia/Shanghai"):
    """It is Wednesday 13 January in Shanghai, and still Tuesday in New York."""

    @tool(effect="read", policies=[Resolve({"day": "date"})])
    async def forecast(day: date) -> str:
        return day.strftime("%m-%d")

    engine = Engine([forecast], clock=FakeClock(datetime(2027, 1, 13, 2, tzinfo=UTC).timestamp()))
    return await engine.call("forecast", {"day": phrase}, Caller("ann", timezone=timezone))


@pytest.mark.parametrize(
    ("day", "phrases"),
    [
        ("01-13", ["Today", "今天", "this Wednesday", "本周三"]),
        ("01-14", ["tomorrow", "明天", "in 1 day"]),
        ("01-15", ["the day after tomorrow", "后天", "on Friday", "fri", "这个星期五", "２天后"]),
        ("01-11", ["2 days ago", "前天", "这周一"]),
        ("01-17", ["礼拜天", "Sunday"]),
        ("01-18", ["Monday", "周一", "下周一"]),
        ("01-27", ["in 2 weeks", "2周后"]),
        ("01-08", ["上周五"]),
        ("03-04", ["2027-03-04", "2027/3/4", "2027年3月4日", "March 4th, 2027", "4 Mar 2027"]),
        ("12-25", ["25/12/2027", "12/25/2027"]),
        ("05-05", ["05.05.2027"]),
    ],
)
async def test_dates(day, phrases):
    assert [(await ask_for(phrase)).value for phrase in phrases] == [day] * len(phrases)


async def test_the_callers_time_zone_decides_the_day():
    assert (await ask_for("tomorrow", "America/New_York")).value == "01-13"
    assert (await ask_for("2027/3/4", None)).value == "03-04"
    message = (await ask_for("tomorrow", None)).error.message
    assert "time zone is not known, and it could be 2027-01-13 or 2027-01-14" in message


@pytest.mark.parametrize(
    ("phrase", "first", "second"),
    [
        ("next Friday", "01-15", "01-22"),
        ("last Monday", "01-04", "01-11"),
        ("Wednesday", "01-13", "01-20"),
        ("this Monday", "01-11", "01-18"),
        ("03/04/2027", "03-04", "04-03"),
    ],
)
async def test_ambiguous_dates_are_refused(phrase, first, second):
    error = (await ask_for(phrase)).error
    assert error.code == "invalid_arguments"
    assert f'could be "2027-{first}" or "2027-{second}"' in error.message


@pytest.mark.parametrize("phrase", ["2027-13-01", "42", "soon", "every Friday", "31/31/2027", ""])
async def test_nothing_else_is_guessed(phrase):
    assert "'day' must be" in (await ask_for(phrase)).error.message


@pytest.mark.parametrize(
    ("fields", "fix"),
    [
        ({"town": CITIES}, "there are: city, legs"),
        ({"legs.town": CITIES}, "there are: city, stops"),
        ({"city": "dates"}, "Give a dict of aliases"),
        ({"city": {1: "a"}}, "Map a string"),
        ({}, "takes a dict of fields"),
    ],
)
def test_mistakes_name_their_fix(fields, fix):
    with pytest.raises(DefinitionError, match=fix):
        travel(fields)
