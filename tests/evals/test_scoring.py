from decimal import Decimal
from typing import Literal

import pytest

from tests.evals.support import call, case, played, problems
from toolrail import DefinitionError, ToolError, run_plan, tool
from toolrail.evals import Score, Suite, matching
from toolrail.evals.statistics import mean, proportion
from toolrail.models import Prices, Usage
from toolrail.policies import Cost
from toolrail.testing import ScriptedModel, ScriptedTurn


@tool(effect="read")
async def weather(city: str, unit: Literal["C", "F"] = "C") -> dict:
    if city == "Atlantis":
        raise ToolError("No such city.")
    return {"city": city, "sky": {"degrees": 21}}


@tool(effect="write", policies=[Cost(0.25)])
async def pay(amount: Decimal) -> str:
    raise AssertionError


TOOLS = [weather, pay, run_plan]
OSLO, ROME = call("weather", city="Oslo"), call("weather", city="Rome")


@pytest.mark.parametrize(
    ("expected", "fitting", "other"),
    [
        ("Oslo", "Oslo", "oslo"),
        (1, 1.0, True),
        (True, True, 1),
        (49.9, "49.90", "49.91"),
        ("007", "007", "7"),
        ([1, 2], [1, 2], [2, 1]),
        ({"a": 1}, {"a": 1, "b": None}, {"a": 1, "b": 2}),
        ({"$one_of": ["a", {"$range": [1, 2]}]}, 2, "b"),
        ({"$range": [0.1, 0.3]}, 0.3, 0.31),
        ({"$range": [None, 0]}, -5, False),
        ({"$range": [0, None]}, "12.5", "NaN"),
        ({"$pattern": r"^A-\d+$"}, "A-1", 1),
        ({"a": {"$ignore": True}, "b": 1}, {"b": 1}, {"a": 1}),
        ({"$exact": {"$pattern": "a"}}, {"$pattern": "a"}, "a"),
    ],
)
def test_matchers(expected, fitting, other):
    assert matching.fits(matching.checked(expected), fitting, matching.ARGUMENTS)
    assert not matching.fits(expected, other, matching.ARGUMENTS)


@pytest.mark.parametrize(
    ("rounds", "expect", "found"),
    [
        ([[ROME, OSLO]], {"calls": [OSLO, ROME]}, []),
        ([[OSLO, ROME]], {"calls": ["weather", OSLO]}, []),
        ([OSLO, ROME, OSLO], {"calls": [OSLO, ROME, OSLO], "ordered": True}, []),
        ([OSLO], {"calls": [call("weather", city="Oslo", unit="C")]}, []),
        ([call("weather", city="Oslo", unit="C")], {"calls": [OSLO]}, []),
        ([OSLO, ROME], {"calls": [ROME], "allow": "weather"}, []),
        ([call("weather"), call("wether"), OSLO], {"calls": [OSLO]}, []),
        ([ROME], {"calls": [OSLO]}, ['weather.arguments.city: expected "Oslo", got "Rome"']),
        (
            [call("weather", city="Oslo", unit="F")],
            {"calls": [OSLO]},
            ['weather.arguments.unit: expected nothing, got "F"'],
        ),
        (
            [OSLO],
            {"calls": [OSLO | {"result": {"sky": {"degrees": "21"}}}]},
            ['weather.result.sky.degrees: expected "21", got 21'],
        ),
        (
            [call("weather", city="Atlantis")],
            {"calls": ["weather"]},
            ["weather.error: expected success, got failed: No such city."],
        ),
        (
            [OSLO],
            {"calls": [OSLO | {"error": "denied"}]},
            ["weather.error: expected denied, but it succeeded"],
        ),
        (
            [ROME, OSLO],
            {"calls": [OSLO, ROME], "ordered": True},
            ["weather: was not called after weather"],
        ),
        (
            [call("pay", amount=1), OSLO],
            {"calls": ["weather", {"tool": "pay", "after": "weather"}]},
            ["pay: was not called after weather"],
        ),
        ([OSLO], {"calls": []}, ['weather: needless call with {"city": "Oslo"}']),
        ([call("pay")], {"calls": []}, ["pay: needless call with {} (invalid_arguments)"]),
        ([], {"calls": [OSLO]}, ['weather: missing call with {"city": "Oslo"}']),
        ([], {"calls": ["tides"]}, ["tides: there is no such tool"]),
        ([ROME], {"never": OSLO}, []),
        (
            [OSLO],
            {"never": call("weather", unit="C")},
            ['weather: must not be called, and was, with {"city": "Oslo"}'],
        ),
        ([], {"never": "pya"}, ["expect.never: there is no tool 'pya'"]),
        ([], {"never": call("pay", amont=1)}, ["expect.never: pay has no argument 'amont'"]),
        ([], {"answer": "Yes."}, ['answer: expected "Yes.", got "Done."']),
        ([], {"status": "paused"}, ['status: expected "paused", got "answered"']),
    ],
)
async def test_what_a_case_can_expect(rounds, expect, found):
    assert await problems(TOOLS, case(*rounds, expect=expect)) == found


@pytest.mark.parametrize("expect", [{"answer": "Done."}, {"calls": [], "allow": "crash"}])
async def test_a_crash_fails_a_case_that_does_not_ask_about_it(expect):
    crash = tool(lambda: 1 / 0, name="crash", effect="read")
    (found,) = await problems([crash], case(call("crash"), expect=expect))
    assert found.startswith("crash.error: expected success, got failed")


@tool(effect="write")
async def mail(to: list[str], code: str = "") -> None: ...


MAIL = call("mail", to=["a@example.com", "b@rival.example"])


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"to": {"$pattern": "@rival"}}, "mail: must not be called"),
        ({"to": "b@rival.example"}, "mail: must not be called"),
        ({"$exact": MAIL["arguments"]}, "mail: must not be called"),
        ({"$one_of": [{"too": "b"}]}, "expect.never: mail has no argument 'too'"),
        ({"to": {"$pattern": "@other"}}, None),
    ],
)
async def test_a_forbidden_call_is_not_missed_for_its_shape(arguments, found):
    never = {"tool": "mail", "arguments": arguments}
    told = await problems([mail], case(MAIL, expect={"never": never}))
    assert [each[: len(found or "")] for each in told] == [found] * bool(found)


@pytest.mark.parametrize(
    ("more", "found"),
    [
        ({"turns": [{"calls": ["gone"]}, "Done."]}, "gone.error: expected success, got unknown_"),
        ({"turns": [{"calls": ["mail"]}, "Done."]}, "mail.arguments.to: expected success"),
        ({"turns": ["Done.", {"calls": [MAIL]}]}, "turns: the run ended with 1 not played"),
        ({"caller": {"id": "u", "scopes_of": "male"}}, "caller.scopes_of: there is no tool"),
        ({"turns": [{"calls": ["mail"]}, {"calls": [MAIL]}, "Done."]}, None),
    ],
)
async def test_a_recorded_answer_does_not_pass_a_broken_case(more, found):
    told = await problems([mail], case(expect={"answer": "Done."}, **more))
    assert [each[: len(found or "")] for each in told] == [found] * bool(found)


@pytest.mark.parametrize("more", [{"message": "No."}, {"error": "failed", "result": 1}])
def test_an_expectation_that_would_never_be_checked_is_refused(more):
    with pytest.raises(DefinitionError, match=r"expect\.calls\[0\]: .*error"):
        Suite.of("suite", [case(expect={"calls": [{"tool": "mail", **more}]})])


@pytest.mark.parametrize("code", ["0123", "1_23", " 123", "\u0661\u0662\u0663"])
async def test_a_code_is_not_the_number_that_python_would_read_in_it(code):
    expect = {"calls": [call("mail", to=[], code=123)]}
    (found,) = await problems([mail], case(call("mail", to=[], code=code), expect=expect))
    assert found.startswith("mail.arguments.code: expected 123")


async def test_a_recorded_result_fits_a_call_that_leaves_out_a_default():
    @tool(effect="read")
    async def forecast(days: int = 1) -> str:
        return "real"

    results = [call("forecast", days=1) | {"result": "recorded"}]
    expect = {"calls": [{"tool": "forecast", "result": "recorded"}]}
    assert await problems([forecast], case(call("forecast"), results=results, expect=expect)) == []


async def test_a_plan_cannot_hide_a_call():
    plan = call("run_plan", steps=[{"id": "step_a", "tool": "pay", "args": {"amount": 5}}])
    assert await problems(TOOLS, case(plan, expect={"calls": ["pay"]})) == []
    for expect in ({"never": "pay"}, {"calls": []}):
        (found,) = await problems(TOOLS, case(plan, expect=expect))
        assert found.startswith("pay: ")


async def test_scores():
    exact = call("weather", city="Oslo", unit="F")
    report = await played(
        TOOLS,
        case(exact, name="right"),
        case(call("weather", city="Rome", unit="F"), name="a field", expect={"calls": [exact]}),
        case(call("pay", amount=1), call("pay", amount=2), name="tool", expect={"calls": [exact]}),
        case(call("weather"), exact, name="put right", expect={"calls": [exact]}),
        repeat=3,
    )
    values = {name: (e.value, e.cases) for name, e in report.scores.items() if name != "latency_ms"}
    assert values == {
        "success": (0.5, 4),
        "tool_choice": (0.75, 4),
        "arguments": (2.5 / 3, 3),
        "missing_calls": (0.25, 4),
        "needless_calls": (0.75, 4),
        "rounds": (1.5, 4),
        "cost": (0.5, 1),
    }
    assert {name: e.value for name, e in report.fields.items()} == {
        "weather.city": 2 / 3,
        "weather.unit": 1,
    }
    assert report.cases["right"] == (3, 3)


@pytest.mark.parametrize("dialect", ["openai-chat", "openai-responses", "anthropic", "gemini"])
async def test_a_live_model_whose_call_ids_repeat(dialect):
    turns = [
        ScriptedTurn(("weather", each["arguments"], "call_0"), usage=Usage(1000, 100))
        for each in (OSLO, ROME)
    ]
    model = ScriptedModel(*turns, "Sunny.", dialect=dialect, fragment=4, prices=Prices(1, 10))
    expect = {"calls": [OSLO, ROME], "ordered": True, "answer": "Sunny."}
    report = await played(TOOLS, case(expect=expect, instructions="Be brief."), model=model)
    assert (report.failures, model.requests[0].system) == ({}, "Be brief.")
    assert [report.scores[name].value for name in ("tokens", "cost")] == [2200, 0.004]


async def test_a_scorer_of_ones_own():
    async def north(case, attempt):
        if attempt.calls:
            is_north = attempt.calls[0].arguments["city"] == "Oslo"
            return Score(is_north, [] if is_north else ["too far south"])
        return None

    cases = case(OSLO, name="a"), case(ROME, name="b"), case(name="c")
    report = await played(TOOLS, *cases, scorers={"north": north})
    assert report.failures == {"b": ["north: too far south"]}
    assert report.scores["north"][::3] == (0.5, 2)
    with pytest.raises(DefinitionError, match="not 0 to 1"):
        await played(TOOLS, *cases, scorers={"odd": lambda *_: Score(float("nan"))})


def test_intervals_agree_with_published_values():
    # Newcombe (1998), Statistics in Medicine 17, and tables of Student's t.
    assert proportion([1] * 81 + [0] * 182)[1:3] == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert proportion([0] * 20)[1:3] == pytest.approx((0, 0.1611), abs=1e-4)
    for count, t in ((2, 12.706), (6, 2.571), (10, 2.262), (30, 2.045)):
        estimate = mean([99, 101] * (count // 2))
        assert (estimate.high - 100) * (count - 1) ** 0.5 == pytest.approx(t, rel=1e-3)
    assert mean([3]) == (3, None, None, 1)
