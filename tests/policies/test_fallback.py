import json

import pytest

from tests.policies.observing import Gates, notices, started
from toolrail import Caller, DefinitionError, Engine, Tool, ToolError, tool
from toolrail.policies import Breaker, Budget, Cost, Fallback, Retry, Shape
from toolrail.testing import FakeClock

OSLO = {"city": "Oslo"}
DOWN = ConnectionError("secret.internal")


def scripted(outcomes, *policies, name="weather", **options):
    script = iter(outcomes)

    async def weather(city: str):
        outcome = next(script)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    policies = [Retry(attempts=1), *policies]
    return Tool(weather, name=name, policies=policies, **{"effect": "read", **options})


async def test_the_last_good_value_is_marked_with_its_age_until_it_expires():
    clock = FakeClock()
    engine = Engine([scripted([{"temp": 4}, DOWN, DOWN], Fallback(ttl=300))], clock=clock)
    events = engine.events()
    (await engine.call("weather", OSLO)).value["temp"] = "changed"
    await clock.advance(180)
    result = await engine.call("weather", OSLO)
    assert (result.value, result.degraded) == ({"temp": 4}, True)
    assert "its last good value, from 3 minutes ago" in result.content
    await clock.advance(120)
    assert not (await engine.call("weather", OSLO)).ok
    [notice] = await notices(events, "fallback")
    assert (notice["source"], notice["age"], notice["code"]) == ("last_good", 180, "failed")


@pytest.mark.parametrize("shared", [False, True])
async def test_the_last_good_value_is_private_unless_shared(shared):
    engine = Engine([scripted([4, DOWN, DOWN], Fallback(key="w_{city}", shared=shared))])
    await engine.call("weather", OSLO, Caller("ann"))
    assert (await engine.call("weather", OSLO, Caller("bob"))).ok is shared
    assert not (await engine.call("weather", {"city": "Rome"}, Caller("ann"))).ok


async def test_a_late_answer_never_overwrites_a_newer_one():
    gates, clock = Gates(), FakeClock()

    @tool(effect="read", policies=[Retry(attempts=1), Fallback()])
    async def read():
        return await gates.enter()

    engine = Engine([read], clock=clock)
    older, newer, failing = [await started(clock, engine.call("read")) for _ in range(3)]
    gates.runs[1].set_result("newer")
    await newer
    gates.runs[0].set_result("older")
    await older
    gates.runs[2].set_exception(DOWN)
    assert (await failing).value == "newer"


@pytest.mark.parametrize(
    "outage", [DOWN, KeyError("bug"), ToolError("Busy.", retryable=True), float("nan")]
)
async def test_outages_fall_back(outage):
    engine = Engine([scripted([outage], Fallback(lambda args: args["city"]))])
    result = await engine.call("weather", OSLO)
    assert (result.value, result.degraded) == ("Oslo", True)
    assert "a substitute, not live data" in result.content


async def test_an_open_breaker_falls_back():
    engine = Engine([scripted([DOWN], Breaker(failures=1), Fallback(lambda: 0))])
    events = engine.events()
    assert [(await engine.call("weather", OSLO)).value for _ in range(2)] == [0, 0]
    assert [n["code"] for n in await notices(events, "fallback")] == ["failed", "unavailable"]


async def test_refusals_and_deliberate_errors_do_not():
    weather = scripted([ToolError("No such city.")], Fallback(lambda: 0), Cost(1), Budget(caller=1))
    engine = Engine([weather])
    codes = [(await engine.call("weather", sent)).error.code for sent in ({}, OSLO, OSLO)]
    assert codes == ["invalid_arguments", "failed", "over_budget"]


async def test_fallbacks_are_tried_in_listed_order_the_tools_own_first(caplog):
    tried, clock = [], FakeClock()

    def declines():
        tried.append("declines")
        raise ToolError("Nothing here.")

    async def hangs():
        tried.append("hangs")
        await clock.sleep(1000)

    def unusable():
        tried.append("unusable")
        return object()

    own = [Fallback(), Fallback(declines), Fallback(hangs), Fallback(unusable)]
    engine = Engine([scripted([DOWN], *own)], policies=[Fallback(lambda: "last")], clock=clock)
    assert (await clock.run(engine.call("weather", OSLO))).value == "last"
    assert tried == ["declines", "hangs", "unusable"]
    assert "A fallback of weather raised" in caplog.text


async def test_a_function_sees_the_arguments_as_they_were_before_the_tool_ran():
    @tool(effect="read", policies=[Retry(attempts=1), Fallback(lambda args: args["ids"])])
    async def look_up(ids: list[int]):
        ids.clear()
        raise DOWN

    assert (await Engine([look_up]).call("look_up", {"ids": [1]})).value == [1]


async def test_another_tool_keeps_its_scopes_and_its_hidden_fields():
    value = {"temp": 4, "token": "t0k"}
    backup = scripted([value], Shape(hidden=["token"]), name="backup", scopes={"pro"})
    engine = Engine([scripted([DOWN, DOWN], Fallback(backup)), backup])
    assert (await engine.call("weather", OSLO, Caller("ann"))).error.code == "failed"
    result = await engine.call("weather", OSLO, Caller("bob", scopes={"pro"}))
    assert (result.name, result.value, result.degraded) == ("weather", value, True)
    assert json.loads(result.content) == {
        "degraded": True,
        "note": "weather is not working now, so this is a substitute from backup.",
        "result": {"temp": 4},
    }


async def test_an_engine_wide_fallback_skips_its_own_target():
    tools = [scripted([DOWN]), scripted([DOWN], name="backup")]
    result = await Engine(tools, policies=[Fallback("backup")]).call("weather", OSLO)
    assert result.error.message.startswith("weather got no good answer")


@tool(effect="read")
def by_code(code: int) -> int: ...


@pytest.mark.parametrize(
    ("make", "fix"),
    [
        (lambda: [scripted([], Fallback(), effect="write")], 'effect="read"'),
        (lambda: [scripted([], Fallback("missing"))], "needs a read"),
        (
            lambda: [scripted([], Fallback("b")), scripted([], name="b", effect=None)],
            "needs a read",
        ),
        (lambda: [scripted([], Fallback("weather"))], "cycle"),
        (
            lambda: [scripted([], Fallback(to), name=n) for n, to in ("ab", "bc", "ca")],
            "cycle",
        ),
        (lambda: [scripted([], Fallback(by_code)), by_code], "has city, code"),
        (lambda: [scripted([], Fallback(key="{town}"))], "the parameters are: city"),
        (lambda: Fallback(300), "ttl=300"),
        (lambda: Fallback("b", ttl=300), "list two"),
    ],
)
def test_mistakes_name_their_fix(make, fix):
    with pytest.raises(DefinitionError, match=fix):
        Engine(make())
