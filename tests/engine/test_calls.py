import asyncio
import contextvars
import logging
import threading
import urllib.error
from types import SimpleNamespace

import httpx2
import pytest

from tests.support import cancel, until
from toolrail import Caller, Context, Engine, Limits, Tool, ToolError, tool
from toolrail.testing import FakeClock

SECRET = "made-up-password-123"
variable = contextvars.ContextVar("variable", default="unset")


def read(function, **options):
    return tool(function, effect="read", **options)


def raising(error, is_async=True, **options):
    runs = []

    def act() -> str:
        runs.append(1)
        raise error

    async def act_async() -> str:
        return act()

    return tool(act_async if is_async else act, name="act", **options), runs


async def test_a_result_has_the_value_its_json_and_the_arguments():
    async def double(n: int, label: str = "x") -> dict:
        return {label: n * 2}

    result = await Engine([read(double)]).call("double", '{"n": "4",}')
    assert (result.ok, result.name, result.error) == (True, "double", None)
    assert (result.value, result.content, result.arguments) == ({"x": 8}, '{"x":8}', {"n": 4})
    assert len(result.repairs) == 2
    assert not result.degraded and not result.replayed


async def test_context_is_filled_and_cannot_be_sent():
    def who(ctx: Context) -> str:
        return ctx.caller.id

    engine = Engine([read(who)])
    assert engine.schemas("anthropic")[0]["input_schema"]["properties"] == {}
    assert (await engine.call("who", {}, Caller("ann"))).value == "ann"
    assert (await engine.call("who", {"ctx": 1}, Caller("ann"))).error.code == "invalid_arguments"


async def test_scopes_hide_a_tool_and_block_it():
    def wipe() -> str:
        return "wiped"

    engine = Engine([tool(wipe, scopes={"admin", "ops"})])
    partial, full = Caller("ann", "admin"), Caller("bob", ["admin", "ops"])
    for caller in (None, partial):
        assert engine.session(caller=caller).schemas("openai-chat") == []
        assert (await engine.call("wipe", {}, caller)).error.code == "denied"
        assert "wipe" not in (await engine.call("wip", {}, caller)).content
    assert len(engine.session(caller=full).schemas("openai-chat")) == 1
    assert "Did you mean wipe?" in (await engine.call("wip", {}, full)).content
    assert (await engine.call("wipe", {}, full)).ok


@pytest.mark.parametrize("name", ["", "x" * 1_000_000, "\ud800"])
async def test_any_invented_name_gets_a_short_answer(name):
    result = await Engine([]).call(name, "{}")
    assert result.error.code == "unknown_tool"
    assert len(result.content.encode()) < 400


async def test_a_mapped_name_leads_back_to_its_tool():
    tools = [
        Tool.from_schema(lambda name=name: name, name=name, parameters={"type": "object"})
        for name in ("math.gcd", "math_gcd", "天气")
    ]
    engine = Engine(tools)
    for declared, schema in zip(tools, engine.schemas("anthropic"), strict=True):
        result = await engine.call(schema["name"], {})
        assert result.name == result.value == declared.name


async def test_exported_schemas_are_the_callers_to_edit():
    def look(x: int) -> None: ...

    engine = Engine([look])
    engine.schemas("anthropic")[0]["input_schema"]["properties"].clear()
    assert "x" in engine.schemas("anthropic")[0]["input_schema"]["properties"]


@pytest.mark.parametrize("is_async", [True, False])
@pytest.mark.parametrize("kind", [RuntimeError, SystemExit, asyncio.CancelledError, StopIteration])
async def test_exception_text_goes_to_the_log_only(kind, is_async, caplog):
    act, runs = raising(kind(SECRET), is_async, effect="read")
    with caplog.at_level(logging.ERROR, "toolrail"):
        result = await Engine([act]).call("act", {})
    assert (result.error.code, runs) == ("failed", [1])
    assert SECRET not in result.content + repr(result.error)
    assert SECRET in caplog.text
    assert result.error.reference in result.content and result.error.reference in caplog.text


def http_error(status, **headers):
    request = httpx2.Request("GET", "http://localhost/")
    response = httpx2.Response(status, request=request, headers=headers)
    return httpx2.HTTPStatusError("bad", request=request, response=response)


@pytest.mark.parametrize(
    ("error", "transient"),
    [
        (ConnectionResetError(), True),
        (TimeoutError(), True),
        (httpx2.ConnectError("no"), True),
        (urllib.error.URLError("no"), True),
        (ExceptionGroup("all", [TimeoutError()]), True),
        (ToolError("Busy.", retryable=True), True),
        *((http_error(status), True) for status in (408, 429, 503)),
        (http_error(404), False),
        (ToolError("No."), False),
        (KeyError("x"), False),
    ],
)
async def test_only_transient_failures_are_retried(error, transient):
    clock, (act, runs) = FakeClock(), raising(error, effect="read")
    await clock.run(Engine([act], clock=clock).call("act", {}))
    assert len(runs) == (3 if transient else 1)


@pytest.mark.parametrize(
    ("effect", "error", "code"),
    [
        ("write", KeyError(), "outcome_unknown"),
        ("write", ToolError("No.", hint="Ask."), "failed"),
        (None, KeyError(), "failed"),
        (None, ConnectionResetError(), "outcome_unknown"),
    ],
)
async def test_what_a_raising_write_is_reported_as(effect, error, code):
    act, runs = raising(error, effect=effect)
    assert ((await Engine([act]).call("act", {})).error.code, runs) == (code, [1])


async def test_a_retry_gets_fresh_arguments():
    seen = []

    async def drain(ids: list[int]) -> None:
        seen.append(ids.pop())
        raise ConnectionError

    clock = FakeClock()
    result = await clock.run(Engine([read(drain)], clock=clock).call("drain", {"ids": [1, 2, 3]}))
    assert (seen, result.arguments) == ([3, 3, 3], {"ids": [1, 2, 3]})


@pytest.mark.parametrize(
    ("effect", "seconds", "code"),
    [("pure", 5, "timeout"), ("write", 30, "outcome_unknown"), (None, 30, "outcome_unknown")],
)
async def test_a_tool_that_swallows_cancellation_still_times_out(effect, seconds, code):
    done = asyncio.Event()

    async def stubborn() -> str:
        while not done.is_set():
            try:
                await done.wait()
            except asyncio.CancelledError:
                continue
        return "late"

    clock = FakeClock()
    async with Engine([tool(stubborn, effect=effect)], clock=clock) as engine:
        result = await clock.run(engine.call("stubborn", {}))
        done.set()
    assert (result.error.code, clock.elapsed) == (code, seconds)


async def test_a_tool_that_blocks_the_loop_past_its_timeout_is_reported(caplog):
    clock = FakeClock()

    async def hog() -> str:
        clock.elapsed += 6
        return "late"

    result = await Engine([tool(hog, effect="pure")], clock=clock).call("hog", {})
    assert result.error.code == "timeout"
    assert "plain def" in caplog.text


async def test_cancelling_a_read_stops_it_and_leaves_no_task():
    states = []

    async def slow() -> None:
        states.append("started")
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            states.append("cleaned up")

    before = asyncio.all_tasks()
    task = asyncio.create_task(Engine([read(slow)]).call("slow", {}))
    await until(lambda: states)
    await cancel(task)
    assert (states, asyncio.all_tasks()) == (["started", "cleaned up"], before)


@pytest.mark.parametrize("is_async", [True, False])
async def test_context_variables_go_in_but_do_not_leak_out(is_async):
    def swap() -> str:
        seen = variable.get()
        variable.set("changed")
        return seen

    async def swap_async() -> str:
        return swap()

    engine = Engine([read(swap_async if is_async else swap, name="swap")])
    variable.set("caller")
    assert (await engine.call("swap", {})).value == "caller"
    assert engine.call_sync("swap", {}).value == "caller"
    assert variable.get() == "caller"


async def test_a_stuck_sync_tool_starves_no_other():
    release, threads = threading.Event(), []

    def stuck() -> None:
        threads.append(threading.current_thread())
        release.wait()

    def quick() -> int:
        return 1

    clock = FakeClock()
    tools = [tool(stuck, effect="pure"), read(quick)]
    engine = Engine(tools, limits=Limits(threads_per_tool=2), clock=clock)
    calls = asyncio.gather(*(engine.call("stuck", {}) for _ in range(3)))
    await until(lambda: len(threads) == 2)
    assert (await engine.call("quick", {})).value == 1
    await clock.advance(5)
    assert [result.error.code for result in await calls] == ["timeout", "timeout", "unavailable"]
    assert len(threads) == 2 and all(thread.daemon for thread in threads)
    release.set()
    assert (await engine.call("stuck", {})).ok


async def test_a_sync_wrapper_around_an_async_function_is_awaited():
    async def fetch(x):
        await asyncio.sleep(0)
        return x

    schema = {"type": "object", "properties": {"x": {}}}
    wrapped = Tool.from_schema(lambda x: fetch(x), name="fetch", parameters=schema)
    assert (await Engine([wrapped]).call("fetch", {"x": 3})).value == 3


async def test_a_sync_tool_can_stay_on_the_loops_thread():
    def where() -> int:
        return threading.get_ident()

    engine = Engine([read(where, run="task"), read(where, name="elsewhere")])
    assert (await engine.call("where", {})).value == threading.get_ident()
    assert (await engine.call("elsewhere", {})).value != threading.get_ident()


@pytest.mark.parametrize("value", [float("nan"), {"a": [float("inf")]}, SimpleNamespace()])
async def test_a_value_that_json_cannot_hold_is_an_invalid_result(value):
    def fetch() -> object:
        return value

    engine = Engine([read(fetch), tool(fetch, name="store", effect="write")])
    assert (await engine.call("fetch", {})).error.code == "invalid_result"
    assert "took effect" in (await engine.call("store", {})).error.message


async def test_users_policies_wrap_a_valid_call_in_listed_order():
    trail = []

    def named(name):
        async def policy(call, proceed):
            trail.append((name, call.arguments["n"]))
            call.arguments["n"] += 1
            return call.succeed((await proceed(call)).value * 10)

        return policy

    async def echo(n: int) -> int:
        return n

    engine = Engine([read(echo, policies=[named("a"), named("b")])], policies=[named("engine")])
    assert not (await engine.call("echo", {"n": "x"})).ok
    assert (await engine.call("echo", {"n": "1"})).content == "4000"
    assert trail == [("engine", 1), ("a", 2), ("b", 3)]


async def test_a_broken_policy_fails_its_call_without_repeating_a_write():
    paid, broken = [], [True]

    async def audit(call, proceed):
        result = await proceed(call)
        if broken and broken.pop():
            raise RuntimeError(SECRET)
        return result

    @tool(effect="write", policies=[audit])
    async def pay() -> str:
        paid.append(1)
        return "paid"

    engine = Engine([pay])
    first, second = await engine.call("pay", {}), await engine.call("pay", {})
    assert (first.error.code, SECRET in first.content) == ("outcome_unknown", False)
    assert (second.value, second.replayed, paid) == ("paid", True, [1])


@pytest.mark.parametrize("is_async", [True, False])
async def test_the_real_clock_times_a_read_out_and_the_next_call_is_unharmed(is_async):
    release = threading.Event()

    def wait(stuck: bool) -> str:
        return "late" if stuck and release.wait() else "quick"

    async def wait_async(stuck: bool) -> str:
        return "late" if stuck and await asyncio.Event().wait() else "quick"

    slow = tool(wait_async if is_async else wait, name="wait", effect="pure", timeout=0.25)
    engine = Engine([slow])
    assert (await engine.call("wait", {"stuck": True})).error.code == "timeout"
    release.set()
    assert (await engine.call("wait", {"stuck": False})).value == "quick"
