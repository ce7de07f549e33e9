import json

import pytest

from tests.support import codes, said
from toolrail import Engine, ToolError, tool
from toolrail.engine import repeats
from toolrail.policies import Breaker, Retry
from toolrail.testing import FakeClock, ScriptedTurn

OPEN = ("open_door", {"door": "A", "code": 1})


class House:
    def __init__(self, effect="read", failure=lambda tries: ToolError("It is locked.")):
        self.tries, self.locked, self.clock = 0, True, FakeClock()

        @tool(effect=effect, policies=[Retry(attempts=1), Breaker(failures=100)])
        async def open_door(door: str, code: int) -> str:
            self.tries += 1
            if self.locked and door == "A":
                raise failure(self.tries)
            return "open"

        @tool(effect="write")
        async def unlock() -> None:
            self.locked = False

        self.engine = Engine([open_door, unlock], clock=self.clock)

    async def say(self, *calls, session="s", **options):
        """As a server would, it opens the session anew each time."""
        return await self.engine.session(session).respond(said(*calls, **options))

    async def get_stuck(self):
        for _ in range(3):
            await self.say(OPEN)
        assert codes(await self.say(OPEN)) == ["skipped"]


@pytest.mark.parametrize(
    "options",
    [{}, {"effect": "write"}, {"failure": lambda _: KeyError("a new reference each time")}],
)
async def test_an_identical_failing_call_is_warned_of_and_then_stopped(options):
    house = House(**options)
    turns = [await house.say(OPEN) for _ in range(4)]
    turns.append(await house.say(("open_door", '{"code":1,  "door":"A"}')))
    assert [codes(turn)[0] for turn in turns] == ["failed"] * 3 + ["skipped"] * 2
    told = ["repeat" in turn.messages[-1]["content"] for turn in turns]
    assert (told, house.tries) == ([False] + [True] * 4, 3)


async def test_a_stopped_read_does_not_start_early():
    house = House()
    await house.get_stuck()
    stream = ScriptedTurn(OPEN, ("open_door", {"door": "B", "code": 1})).stream()
    assert codes(await house.engine.session("s").respond(stream)) == ["skipped", "ok"]
    assert house.tries == 4


async def test_other_arguments_and_other_sessions_are_not_stopped():
    house = House()
    await house.get_stuck()
    assert codes(await house.say(("open_door", {"door": "A", "code": 2}))) == ["failed"]
    assert codes(await house.say(OPEN, session="other")) == ["failed"]


async def test_a_write_lifts_the_stop_in_its_own_turn_and_after():
    house = House()
    await house.get_stuck()
    assert codes(await house.say(("unlock", {}), OPEN)) == ["ok", "ok"]
    assert codes(await house.say(OPEN)) == ["ok"]


async def test_an_answer_to_the_user_or_a_minute_lifts_the_stop():
    house = House()
    await house.get_stuck()
    await house.say(text="It is locked.")
    await house.get_stuck()
    await house.clock.advance(61)
    assert [codes(await house.say(OPEN)) for _ in range(2)] == [["failed"], ["skipped"]]


@pytest.mark.parametrize(
    "failure",
    [lambda _: ToolError("Not ready.", retryable=True), lambda n: ToolError(f"{n}% done.")],
)
async def test_waiting_for_a_failure_to_pass_is_not_punished(failure):
    house = House(failure=failure)
    turns = [await house.say(OPEN) for _ in range(10)]
    assert house.tries == 10
    assert "repeat" not in json.dumps([turn.messages for turn in turns])


async def test_polling_always_runs_and_the_same_result_is_remarked_on_once():
    house = House()
    turns = [await house.say(("open_door", {"door": "B", "code": 1})) for _ in range(12)]
    assert house.tries == 12
    assert {turn.results[0].content for turn in turns} == {'"open"'}
    assert [n for n, turn in enumerate(turns) if "repeated" in turn.messages[-1]["content"]] == [3]


@pytest.mark.parametrize("call", [("open_door", {}), ("open_door", "{'"), ("knock", {})])
async def test_a_call_that_never_reaches_a_tool_keeps_its_code_and_is_warned_of(call):
    house = House()
    turns = [await house.say(call) for _ in range(5)]
    assert len({codes(turn)[0] for turn in turns}) == 1
    assert "repeated this same call 5 times" in turns[-1].results[0].content


async def test_a_turn_handed_in_again_is_replayed_and_not_counted():
    house = House("write")
    house.locked, first = False, said(OPEN)
    session = house.engine.session("s")
    for _ in range(5):
        assert (await session.respond(first)).notes == []
    house.locked = True
    await house.get_stuck()
    assert codes(await session.respond(first)) == ["ok"]


async def test_what_is_remembered_is_bounded(monkeypatch):
    monkeypatch.setattr(repeats, "SESSIONS_WATCHED", 10)
    monkeypatch.setattr(repeats, "CALLS_WATCHED", 10)
    house = House()
    for n in range(50):
        calls = [("open_door", {"door": door, "code": n}) for door in "AB"]
        await house.say(*calls, session=str(max(n, 25)))
        watched = house.engine._runtime.repeats
        assert len(watched) <= 10
        assert max(len(each._failures) + len(each._results) for each in watched.values()) <= 21


async def test_repeats_are_noticed_on_a_server_whose_ids_never_change():
    session = House().engine.session()
    same = ScriptedTurn(("open_door", {"door": "B", "code": 1}, "call_0"), id="chatcmpl-1")
    turns = [await session.respond(same.body()) for _ in range(4)]
    assert [len(turn.notes) for turn in turns] == [0, 0, 0, 1]
