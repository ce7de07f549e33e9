import asyncio
import json
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import cancel, codes, said, until
from toolrail import Engine, Limits, ToolError, tool
from toolrail.testing import FakeClock, ScriptedTurn

DIALECTS = ["openai-chat", "openai-responses", "anthropic", "gemini"]


class Register:
    """One value, with a read and a write that each take `seconds`."""

    def __init__(self, **options):
        self.value, self.log, self.clock = 0, [], FakeClock()

        @tool(effect="read")
        async def get(seconds: float = 0) -> int:
            self.log.append(("get", self.clock.elapsed))
            await self._take(seconds)
            return self.value

        @tool(effect="write")
        async def put(value: int, seconds: float = 0) -> int:
            self.log.append(("put", self.clock.elapsed))
            await self._take(seconds)
            if value < 0:
                raise ToolError("Negative.")
            self.value = value
            return value

        self.engine = Engine([get, put], clock=self.clock, **options)
        self.session = self.engine.session()

    async def _take(self, seconds):
        if seconds:
            await self.clock.sleep(seconds)

    async def play(self, response):
        return await self.clock.run(self.session.respond(response))


def get(seconds=0):
    return ("get", {"seconds": seconds})


def put(value, seconds=0):
    return ("put", {"value": value, "seconds": seconds})


def chunk(arguments, index=0, **head):
    entry = {"index": index, "function": {"arguments": arguments}}
    if head:
        entry["id"], entry["function"]["name"] = f"call_{index}", head["name"]
    return {"choices": [{"index": 0, "delta": {"tool_calls": [entry]}}]}


async def test_reads_overlap_and_a_write_parts_them():
    register = Register()
    turn = await register.play(said(get(3), get(2), put(7, 1), get(2), get(1)))
    assert [result.value for result in turn.results] == [0, 0, 7, 7, 7]
    assert register.log == [("get", 0), ("get", 0), ("put", 3), ("get", 4), ("get", 4)]
    assert register.clock.elapsed == 6


@given(
    st.lists(st.tuples(st.sampled_from(["get", "put", "fail"]), st.integers(0, 3)), max_size=8),
    st.sampled_from(DIALECTS),
    st.integers(1, 30),
)
def test_a_streamed_turn_gives_what_running_it_one_by_one_gives(plan, dialect, fragment):
    calls, expected, value = [], [], 0
    for n, (kind, seconds) in enumerate(plan, 1):
        value = n if kind == "put" else value
        calls.append(get(seconds) if kind == "get" else put(n if kind == "put" else -n, seconds))
        expected.append(None if kind == "fail" else value)
    stream = ScriptedTurn(*calls, text="Hm.").stream(dialect, fragment=fragment)
    turn = asyncio.run(Register().play(stream))
    assert [result.value for result in turn.results] == expected


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_a_streamed_turn_of_slow_reads_ends_on_its_critical_path(dialect):
    register = Register()
    script = ScriptedTurn(get(9), get(2), get(0.5))
    turn = await register.play(script.stream(dialect, delay=0.25, clock=register.clock))
    streaming = 0.25 * len(script.events(dialect))
    first_start = register.log[0][1]
    assert codes(turn) == ["ok"] * 3
    assert first_start < streaming / 2
    assert register.clock.elapsed == first_start + 9


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_a_write_and_all_after_it_wait_for_the_end_of_the_stream(dialect):
    register = Register()
    script = ScriptedTurn(put(1), get(), get())
    await register.play(script.stream(dialect, delay=1, clock=register.clock))
    assert {at for _, at in register.log} == {len(script.events(dialect))}


async def test_a_read_that_needs_repair_starts_when_the_next_call_begins():
    register = Register()
    script = ScriptedTurn(("get", "{'seconds': 1,}"), get())
    await register.play(script.stream(delay=1, fragment=1, clock=register.clock))
    assert register.log[0][1] < register.log[1][1] - 10


async def test_a_blocking_stream_does_not_hold_up_early_starts():
    started = threading.Event()

    @tool(effect="read")
    async def look() -> int:
        started.set()
        return 1

    def stream():
        yield chunk("{}", name="look")
        assert started.wait(10)
        yield {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]}

    turn = await Engine([look]).session().respond(stream())
    assert (codes(turn), turn.error) == (["ok"], None)


async def test_a_long_blocking_stream_is_read_whole():
    script = ScriptedTurn(("get", {"seconds": 0}), text="word " * 2000)
    turn = await Register().session.respond(iter(script.events(fragment=2)))
    assert (codes(turn), turn.text) == (["ok"], "word " * 2000)


@pytest.mark.parametrize(("rest", "code"), [('{"seconds": 2}', "ok"), ('{"seco', "truncated")])
async def test_an_early_start_is_dropped_if_its_call_changes(rest, code):
    register = Register()

    async def stream():
        yield chunk("{}", name="get")
        await until(lambda: register.log)
        register.value = 5
        yield chunk(rest)

    turn = await register.play(stream())
    assert codes(turn) == [code]
    assert turn.results[0].value == (5 if code == "ok" else None)


async def test_a_name_that_grows_into_a_write_holds_the_reads_behind_it():
    order = []

    def make(name, effect):
        async def run() -> None:
            order.append(name)

        return tool(run, name=name, effect=effect)

    async def stream():
        yield chunk("", name="sync")
        yield chunk("{}", 1, name="sync")
        await until(lambda: order)
        yield chunk("{}", name="_all")

    turn = (
        await Engine([make("sync", "read"), make("sync_all", "write")]).session().respond(stream())
    )
    assert (codes(turn), order) == (["ok", "ok"], ["sync", "sync_all", "sync"])


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_after_an_error_in_the_stream_reads_stand_and_writes_do_not_run(dialect):
    register = Register()
    turn = await register.play(ScriptedTurn(get(), put(1), error="Overloaded").stream(dialect))
    assert (codes(turn), register.value) == (["ok", "skipped"], 0)
    assert "Overloaded" in turn.error


async def test_a_stream_that_raises_still_answers_every_call():
    async def stream(*chunks):
        for each in chunks:
            yield each
        raise ConnectionResetError("secret")

    register = Register()
    chunks = chunk("{}", name="get"), chunk('{"value": 1}', 1, name="put"), chunk("", 2, name="put")
    turn = await register.play(stream(*chunks))
    assert (codes(turn), len(turn.messages)) == (["ok", "skipped", "truncated"], 4)
    assert "secret" not in json.dumps(turn.messages)
    with pytest.raises(ConnectionResetError):
        await register.play(stream({"choices": [{"delta": {"content": "Hel"}}]}))


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_a_cut_off_call_never_runs(dialect):
    register = Register()
    turn = await register.play(ScriptedTurn(get(), put(1500), cut=True).events(dialect))
    # Gemini sends only whole calls, so there the cut one never appears.
    assert (codes(turn), register.value) == (["ok", "truncated"][: 1 + (dialect != "gemini")], 0)


async def test_each_failure_spares_its_siblings():
    register = Register()
    calls = ("nope", {}), ("get", "{'seconds': [}"), put(-1), ("put", {}), get(99), put(3)
    turn = await register.play(said(*calls))
    expected = ["unknown_tool", "unparsable", "failed", "invalid_arguments", "timeout", "ok"]
    assert codes(turn) == expected
    ids = [call["id"] for call in turn.messages[0]["tool_calls"]]
    assert ids == [message["tool_call_id"] for message in turn.messages[1:]]
    assert ids == [result.call_id for result in turn.results]


@pytest.mark.parametrize("streamed", [True, False])
async def test_cancelling_a_turn_leaves_no_task(streamed):
    register, before = Register(), asyncio.all_tasks()

    async def stream():
        for index in range(3):
            yield chunk('{"seconds": 5}', index, name="get")
        await asyncio.Event().wait()

    response = stream() if streamed else said(get(5), get(5), get(5), put(1))
    task = asyncio.create_task(register.session.respond(response))
    await until(lambda: len(register.log) == 3)
    await cancel(task)
    assert (asyncio.all_tasks(), register.value) == (before, 0)


async def test_sessions_do_not_wait_for_each_other():
    register = Register()
    turns = [register.engine.session().respond(said(put(n, 5))) for n in range(3)]
    await register.clock.run(asyncio.gather(*turns))
    assert register.clock.elapsed == 5


async def test_calls_past_the_limit_are_answered_but_do_not_run():
    register = Register(limits=Limits(turn_calls=2))
    turn = await register.play(ScriptedTurn(get(), get(), get(), put(1)).stream())
    assert (codes(turn), len(register.log)) == (["ok", "ok", "too_large", "too_large"], 2)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("form", ["body", "events"])
async def test_a_turn_past_the_size_limit_is_refused(dialect, form):
    register = Register(limits=Limits(turn_bytes=500))
    script = ScriptedTurn(put(1), ("get", {"seconds": "9" * 1000}))
    turn = await register.play(getattr(script, form)(dialect))
    assert (set(codes(turn)), register.log) == ({"too_large"}, [])
    assert "500" in turn.error and len(turn.messages) >= 2


async def test_an_endless_stream_is_stopped_at_the_limit():
    def endless():
        yield chunk('{"seconds": "', name="get")
        while True:
            yield chunk("9" * 100)

    turn = await Register(limits=Limits(turn_bytes=10_000)).session.respond(endless())
    assert codes(turn) == ["too_large"]


@pytest.mark.parametrize("response", ['{"choices": []}', {"hello": 1}, [{"a": 1}], None, 5])
async def test_what_is_no_response_raises(response):
    with pytest.raises((TypeError, ValueError), match=r"dialect|decoded"):
        await Register().session.respond(response)


async def test_a_session_keeps_its_latest_turns(store_url):
    async with Register(store=store_url).engine as engine:
        for n in range(1, 252):
            await engine.session("chat").respond(said(put(n) if n % 50 == 1 else ("get", {})))
        history = await engine.session("chat").history()
        assert await engine.session("other").history() == []
    assert len(history) == 201
    assert (history[-1].name, history[-1].code, history[-1].content) == ("put", None, "251")
