import asyncio
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.runners import process_support as tools
from tests.runners.process_support import hold, misbehave, rig, variant
from toolrail import Caller, DefinitionError, Engine, Limits
from toolrail.core.events import Progress
from toolrail.core.faults import advise_wait
from toolrail.testing import ScriptedTurn

seen = []


async def keep_call(call, proceed):
    seen.append(call)
    return await proceed(call)


@pytest.fixture(scope="module")
def engine():
    own = [tools.pid, tools.double, tools.repeat, tools.introspect, tools.Counter(10).bump]
    faulty = [variant(misbehave, kind, name=str(kind)) for kind in ("pure", "write", None)]
    with Engine(own + faulty, policies=[keep_call], limits=Limits(processes=1)) as engine:
        yield engine


async def introspect(engine, ask, deps=None):
    session = engine.session("chat", Caller("ann"), deps)
    return (await session.respond(ScriptedTurn(("introspect", {"ask": ask})).body())).results[0]


async def test_tools_of_every_kind_share_a_warm_worker(engine):
    worker = (await engine.call("pid")).value
    assert (await engine.call("double", {"point": {"x": 2}})).value == tools.Point(4)
    assert [(await engine.call("bump")).value for _ in range(2)] == [11, 12]
    assert (await engine.call("pid")).value == worker != os.getpid()


async def test_arguments_and_results_may_be_larger_than_the_pipe(engine):
    text = "x" * 1_000_000
    assert (await engine.call("repeat", {"text": text, "times": 3})).value == text * 3


def test_several_threads_and_loops_share_the_pool(engine):
    def call(x):
        return asyncio.run(engine.call("double", {"point": {"x": x}})).value.x

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(call, range(40))) == list(range(0, 80, 2))


async def test_the_context_works_in_a_worker(engine):
    with engine.events() as events:
        assert (await introspect(engine, "session_id")).value == "chat"
    assert [(e.message, e.done) async for e in events if isinstance(e, Progress)] == [("half", 1)]
    assert (seen[-1].cost, seen[-1].confidence) == (0.25, 0.5)
    assert (await introspect(engine, "caller")).value == Caller("ann")
    assert (await introspect(engine, "deps", tools.Point(1))).value == tools.Point(1)
    assert (await introspect(engine, "session_id", threading.Lock())).ok


async def test_a_write_gets_its_idempotency_key():
    async with Engine([variant(tools.introspect.function, "write", policies=[keep_call])]) as own:
        assert (await introspect(own, "idempotency_key")).value == seen[-1].idempotency_key
        assert seen[-1].idempotency_key


@pytest.mark.parametrize(
    ("ask", "logged"),
    [("deps", "cannot be sent"), ("history", "not available"), ("resource", "stays in")],
)
async def test_what_cannot_reach_a_worker_is_explained(engine, caplog, ask, logged):
    assert (await introspect(engine, ask, threading.Lock())).error.code == "failed"
    assert logged in caplog.text


async def test_a_tool_error_keeps_its_fields(engine):
    error = (await engine.call("write", {"how": "refuse"})).error
    assert (error.code, error.message) == ("failed", f"No. Ask later. {advise_wait(3)}")
    assert (error.transient, error.retry_after) == (True, 3)


async def test_other_exceptions_keep_their_class_and_traceback(engine, caplog):
    busy = (await engine.call("pure", {"how": "busy"})).error
    assert (busy.transient, busy.retry_after) == (True, 7)
    result = await engine.call("None", {"how": "raise"})
    assert (result.error.code, result.error.transient) == ("failed", False)
    assert "secret" not in result.content
    assert 'raise KeyError("secret")' in caplog.text


async def test_an_unpicklable_result_is_invalid_but_the_write_took_effect(engine):
    error = (await engine.call("write", {"how": "lambda"})).error
    assert (error.code, "took effect" in error.message) == ("invalid_result", True)


async def test_a_worker_that_died_while_idle_costs_no_call(engine):
    worker = (await engine.call("pid")).value
    os.kill(worker, signal.SIGKILL)
    assert (await engine.call("pid")).value not in (None, worker)


@pytest.mark.parametrize(
    ("effect", "how", "code", "logged"),
    [("pure", "segfault", "failed", "signal"), (None, "exit", "outcome_unknown", "status 3")],
)
async def test_a_crash_spares_its_siblings(caplog, effect, how, code, logged):
    async with rig(variant(hold), variant(misbehave, effect), processes=2) as test:
        sibling = await test.start()
        assert (await test.call("misbehave", {"how": how})).error.code == code
        assert logged in caplog.text
        assert (await test.call("pid")).ok
        assert (await sibling.finish()).value == "done"


@pytest.mark.parametrize(("effect", "code"), [("pure", "timeout"), ("write", "outcome_unknown")])
async def test_a_timeout_kills_the_worker_and_its_children(effect, code):
    async with rig(variant(hold, effect, timeout=5), processes=1) as test:
        held = await test.start()
        await test.clock.advance(5)
        assert (await held.task).error.code == code
        assert await held.died()
        assert (await test.call("pid")).value not in (None, held.pid)


async def test_cancelling_a_read_kills_it():
    async with rig(variant(hold)) as test:
        held = await test.start()
        held.task.cancel()
        assert await held.died()


async def test_a_cancelled_write_keeps_the_rest_of_its_time():
    async with rig(variant(hold, "write", timeout=5)) as test:
        held = await test.start()
        held.task.cancel()
        await test.clock.advance(4)
        os.kill(held.pid, 0)
        await test.clock.advance(1)
        assert await held.died()


async def test_a_write_that_found_no_worker_did_not_run():
    held_long, write = variant(hold, timeout=100), variant(misbehave, "write", timeout=1)
    async with rig(held_long, write, processes=1) as test:
        held = await test.start()
        waiting = asyncio.create_task(test.call("misbehave", {"how": "raise"}))
        await test.clock.advance(59)
        assert not waiting.done()
        await test.clock.advance(1)
        assert (await waiting).error.code == "unavailable"
        assert (await held.finish()).ok


async def test_closing_the_engine_ends_its_workers():
    async with rig() as test:
        worker = (await test.call("pid")).value
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


def test_a_function_that_cannot_reach_a_worker_is_refused():
    def closure() -> None: ...

    for function in closure, lambda: None, tools.Counter(threading.Lock()).bump.function:
        with pytest.raises(DefinitionError, match="top level of a module"):
            Engine([variant(function, name="far")])
