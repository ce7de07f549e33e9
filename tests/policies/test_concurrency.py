import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.policies.observing import notices
from tests.policies.services import Scripted, Simulation, down
from tests.support import code
from toolrail import DefinitionError, Engine, tool
from toolrail.policies import Adaptive, Breaker, Concurrency, Retry
from toolrail.testing import FakeClock

ONCE = Retry(attempts=1)
NO_BREAKER = Breaker(failures=None)


async def finish_times(own, engine_wide, calls):
    """When each call ends, for tools that take a second and have the policies in `own`."""
    clock = FakeClock()

    async def work():
        await clock.sleep(1)
        return clock.elapsed

    tools = [tool(work, name=name, effect="read", policies=own[name]) for name in own]
    engine = Engine(tools, policies=engine_wide, clock=clock)
    return [result.value for result in await clock.run(asyncio.gather(*map(engine.call, calls)))]


@pytest.mark.parametrize(
    "setting", [{"limit": 0}, {"queue": -1}, {"wait": None}, {"group": 3}, {"adaptive": 0.03}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(DefinitionError, match=f"Concurrency has {next(iter(setting))}="):
        Concurrency(**{"limit": 1, **setting})


def test_a_percentage_is_not_taken_for_a_share():
    with pytest.raises(DefinitionError, match=r"such as 0\.05 for 5%"):
        Adaptive(errors=3)


async def test_calls_take_turns_in_order():
    assert await finish_times({"a": [Concurrency(2)]}, [], "aaaaa") == [1, 1, 2, 2, 3]


async def test_tools_that_list_the_same_limit_each_have_their_own():
    one = Concurrency(1)
    assert await finish_times({"a": [one], "b": [one]}, [], "abab") == [1, 1, 2, 2]


async def test_a_group_is_shared():
    own = {"a": [Concurrency(1, group="db")], "b": [Concurrency(1, group="db")], "c": []}
    assert await finish_times(own, [], "abc") == [1, 2, 1]


async def test_a_group_must_agree():
    own = {"a": [Concurrency(1, group="db")], "b": [Concurrency(2, group="db")]}
    with pytest.raises(DefinitionError, match="'db' has two different limits"):
        await finish_times(own, [], "")


async def test_the_engines_limit_spans_tools_and_is_not_held_by_calls_that_wait():
    own = {"a": [Concurrency(1)], "b": []}
    assert await finish_times(own, [Concurrency(2)], "aaabb") == [1, 2, 3, 1, 2]


async def test_groups_listed_in_opposite_orders_do_not_deadlock():
    x, y = Concurrency(1, group="x"), Concurrency(1, group="y")
    times = await finish_times({"a": [x, y], "b": [y, x], "x": [x], "y": [y]}, [], "xyabab")
    assert times == [1, 1, 2, 3, 4, 5]


async def test_the_queue_and_the_wait_are_bounded():
    service = Scripted([(5, "up")], Concurrency(1, queue=1, wait=2))
    events = service.engine.events()
    running, queued = await service.start(), await service.start()
    assert (code(await service.call()), service.clock.elapsed) == ("unavailable", 0)
    assert (code(await service.clock.run(queued)), service.clock.elapsed) == ("unavailable", 2)
    assert (await service.clock.run(running)).ok
    assert len(await notices(events, "concurrency_refused")) == 2


async def test_a_refusal_frees_the_slots_already_taken():
    own = {"a": [Concurrency(1, wait=0)], "b": []}
    clock = FakeClock()
    tools = [tool(clock.sleep, name=name, effect="read", policies=own[name]) for name in own]
    engine = Engine(tools, policies=[Concurrency(1, wait=0)], clock=clock)
    both = asyncio.gather(*(engine.call(name, {"seconds": 1}) for name in "ba"))
    assert list(map(code, await clock.run(both))) == ["ok", "unavailable"]
    assert (await clock.run(engine.call("a", {"seconds": 1}))).ok


@pytest.mark.parametrize(("cancelled", "starts"), [(0, [0, 0, 1]), (1, [0, 1])])
async def test_a_cancelled_read_makes_way(cancelled, starts):
    service = Scripted([(1, "up")], Concurrency(1))
    tasks = [await service.start() for _ in range(3)]
    tasks[cancelled].cancel()
    await service.clock.run(asyncio.wait(tasks))
    assert service.starts == starts


@pytest.mark.parametrize("ending", ["timeout", "deadline", "cancel"])
async def test_a_write_that_runs_on_keeps_its_slot(ending):
    retry = Retry(attempts=1, deadline=2 if ending == "deadline" else None)
    timeout = 2 if ending == "timeout" else 30
    steps = [(3, "done"), "done"]
    service = Scripted(steps, Concurrency(1), retry, effect="write", timeout=timeout)
    first = await service.start(1)
    if ending == "cancel":
        first.cancel()
    await service.clock.advance(2)
    assert first.done()
    assert (await service.call(2)).ok
    assert service.starts == [0, 3]


def test_holds_across_threads_and_loops():
    running, loads = set(), []

    @tool(effect="read", policies=[Concurrency(3)])
    async def work():
        running.add(asyncio.current_task())
        loads.append(len(running))
        await asyncio.sleep(0)
        running.remove(asyncio.current_task())

    engine = Engine([work])

    async def hammer():
        return await asyncio.gather(*(engine.call("work") for _ in range(100)))

    with ThreadPoolExecutor(4) as pool:
        batches = list(pool.map(lambda _: asyncio.run(hammer()), range(4)))
    assert all(result.ok for batch in batches for result in batch)
    assert max(loads) == 3


def healthy(load):
    return 0, 0.02, 0


SERVICES = {
    "quick_errors": lambda knee: lambda load: (load > knee, 0.02, 0.001),
    "slow_errors": lambda knee: lambda load: (load > knee, 0.02, 0.02),
    "gradual_errors": lambda knee: lambda load: (0.5 * (load / knee - 1), 0.02, 0.02),
    "sharp_latency": lambda knee: lambda load: (0, 0.02 * (load if load > knee else 1), 0),
    "gradual_latency": lambda knee: lambda load: (0, 0.02 * max(1, load / knee) ** 2, 0),
}


@pytest.mark.parametrize(
    ("name", "knee", "retry"),
    [
        *((name, 5, retry) for name in SERVICES for retry in (ONCE, Retry()) if "errors" in name),
        ("sharp_latency", 5, ONCE),
        ("gradual_latency", 5, ONCE),
        ("gradual_latency", 2, ONCE),
        ("quick_errors", 2, ONCE),
        ("gradual_errors", 12, ONCE),
        ("slow_errors", 18, ONCE),
    ],
)
def test_adaptive_mode_finds_the_knee(name, knee, retry):
    behave = SERVICES[name](knee)
    with Simulation(Concurrency(knee)) as best:
        best.run(behave, 20 * knee, 64)
    with Simulation(Concurrency(64, adaptive=True), retry) as service:
        codes = service.run(behave, max(1200, 150 * knee), 64)
    assert "unavailable" not in codes
    assert service.errors < 0.02 * service.requests
    assert service.throughput > 0.8 * best.throughput


def test_adaptive_mode_rises_to_the_limit_and_no_further():
    with Simulation(Concurrency(20, adaptive=True)) as service:
        service.run(healthy, 400, 64)
    assert max(service.loads) == 20


@pytest.mark.parametrize(("errors", "backs_off"), [(0.03, True), (0.3, False)])
def test_adaptive_mode_backs_off_past_its_threshold(errors, backs_off):
    with Simulation(Concurrency(8, adaptive=Adaptive(errors=errors)), ONCE) as service:
        service.run(lambda load: (0.1, 0.02, 0.02), 600, 16)
    assert (max(service.loads[-100:]) < 4) == backs_off


@pytest.mark.parametrize(
    ("chance", "seconds", "serial"), [(0.2, 7, True), (0.2, 1, False), (0, 7, False)]
)
def test_adaptive_mode_goes_serial_when_slow_and_failing(chance, seconds, serial):
    limit = Concurrency(8, wait=600, adaptive=Adaptive(errors=0.9))
    with Simulation(limit, ONCE) as service:
        service.run(lambda load: (chance, seconds, seconds), 100, 8)
        assert (max(service.loads[-30:]) == 1) == serial
        service.run(healthy, 200, 8)
    assert max(service.loads) == 8


@pytest.mark.parametrize("trouble", [lambda load: (1, 0, 0.02), SERVICES["quick_errors"](5)])
def test_adaptive_mode_recovers(trouble):
    with Simulation(Concurrency(16, adaptive=Adaptive(recover=3)), ONCE, NO_BREAKER) as service:
        service.run(healthy, 300, 32)
        service.run(trouble, 400, 32)
        assert max(service.loads[-50:]) <= 5
        service.run(healthy, 1200, 32)
    assert max(service.loads) == 16


def test_adaptive_mode_follows_a_knee_that_appears_later():
    with Simulation(Concurrency(32, adaptive=True)) as service:
        service.run(healthy, 600, 64)
        service.run(SERVICES["gradual_latency"](5), 800, 64)
    assert max(service.loads[-100:]) <= 7


async def test_adaptive_mode_reports_its_changes():
    service = Scripted([down()], Concurrency(64, adaptive=True), ONCE)
    events = service.engine.events()
    for _ in range(4):
        await service.call()
    changes = await notices(events, "concurrency_changed")
    assert changes == [{"limit": 3, "reason": "errors", "group": None}]
