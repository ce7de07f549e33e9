import asyncio
import threading

import pytest

from tests.support import said, until
from toolrail import Caller, Context, DefinitionError, Engine, tool
from toolrail.core.subscriptions import BACKLOG
from toolrail.events import Done, Preparing, Progress, Running
from toolrail.testing import FakeClock, ScriptedTurn


@tool(effect="read", title="Counting stock")
def count(ctx: Context) -> int:
    ctx.progress("Aisle 1", 1, 2)
    return 3


@tool(effect="read")
async def ping() -> None: ...


async def test_a_call_reports_each_status_with_its_title():
    async with Engine([count]) as engine:
        stream = engine.events()
        turn = await engine.session("chat").respond(said(("count", {}, "c1")))
    events = [event async for event in stream]
    assert list(map(type, events)) == [Preparing, Running, Progress, Done]
    assert {(e.call_id, e.name, e.title, e.session_id) for e in events} == {
        ("c1", "count", "Counting stock", "chat")
    }
    assert (events[2].message, events[2].done, events[2].total) == ("Aisle 1", 1, 2)
    assert events[3].result is turn.results[0]


async def test_a_call_is_announced_while_the_model_still_writes_it():
    clock = FakeClock(start=0)
    async with Engine([ping], clock=clock) as engine:
        stream = engine.events()
        script = ScriptedTurn(("ping", "{      }"), ("nope", {}))
        await clock.run(engine.session().respond(script.stream(fragment=1, delay=1, clock=clock)))
    events = [event async for event in stream]
    assert [(type(e), e.name) for e in events] == [
        *((kind, "ping") for kind in (Preparing, Running, Done)),
        *((kind, "nope") for kind in (Preparing, Done)),
    ]
    assert events[1].at - events[0].at == 8


async def test_a_session_hears_only_of_itself():
    engine = Engine([ping])
    mine, theirs = engine.session("chat", Caller("ann")), engine.session("chat", Caller("bob"))
    with mine.events() as stream:
        await theirs.respond(said(("ping", {}, "theirs")))
        await mine.respond(said(("ping", {}, "mine")))
    assert {event.call_id async for event in stream} == {"mine"}


async def test_a_waiting_reader_is_woken_from_a_thread():
    engine = Engine([count])
    with engine.events() as stream:
        reading = asyncio.create_task(anext(stream))
        await asyncio.to_thread(engine.call_sync, "count")
        assert isinstance(await reading, Preparing)


async def test_a_slow_or_broken_listener_delays_no_call(caplog):
    release, heard = threading.Event(), []

    def listener(event):
        heard.append(event)
        release.wait()
        if len(heard) == 1:
            raise RuntimeError("broken")

    async with Engine([ping]) as engine:
        subscription = engine.subscribe(listener)
        await engine.call("ping")
        await until(lambda: heard)
        for _ in range(BACKLOG):
            assert (await engine.call("ping")).ok
        release.set()
    assert (len(heard), subscription.dropped) == (BACKLOG + 1, 2 * BACKLOG + 2)
    assert "broken" in caplog.text


def test_an_async_listener_is_refused():
    with pytest.raises(DefinitionError, match=r"engine\.events"):
        Engine([]).subscribe(ping.function)
