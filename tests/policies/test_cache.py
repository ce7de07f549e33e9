import asyncio
import threading
from dataclasses import dataclass
from typing import Annotated

import pytest
from pydantic import Field

from tests.policies.observing import Gates, notices, started
from toolrail import Caller, Context, DefinitionError, Engine, Tool, ToolError, tool
from toolrail.policies import Budget, Cache, Cost, Fallback, Invalidate, RateLimit, Retry
from toolrail.testing import FakeClock, ScriptedTurn

ANN, BOB = Caller("ann"), Caller("bob")


def counting(*policies):
    runs = []

    @tool(effect="read", policies=policies)
    async def weather(city: str, unit: str = "C") -> int:
        runs.append(city)
        await asyncio.sleep(0)
        return len(runs)

    return weather, runs


def gated(*policies):
    """An engine whose `read` and `write` both wait for the test."""
    reads, writes, clock = Gates(), Gates(), FakeClock()

    @tool(effect="read", timeout=100, policies=[Retry(attempts=1), *policies])
    async def read() -> object:
        return await reads.enter()

    @tool(effect="write", timeout=1, policies=[Invalidate("read")])
    async def write() -> object:
        return await writes.enter()

    return Engine([read, write], clock=clock), clock, reads.runs, writes.runs


async def answered(clock, work, runs, value):
    task = await started(clock, work)
    if isinstance(value, Exception):
        runs[-1].set_exception(value)
    else:
        runs[-1].set_result(value)
    return await task


async def test_a_success_is_reused_until_it_expires():
    clock, (weather, _) = FakeClock(), counting(Cache(60))
    engine = Engine([weather], clock=clock)
    events = engine.events()
    first = await engine.call("weather", {"city": "Oslo"})
    await clock.advance(59)
    again = await engine.call("weather", '{"unit": "C", "city": "Oslo",}')
    await clock.advance(1)
    later = await engine.call("weather", {"city": "Oslo"})
    assert [first.value, again.value, later.value] == [1, 1, 2]
    assert again.call_id != first.call_id
    assert (again.arguments, again.repairs) == ({"unit": "C", "city": "Oslo"}, ("trailing-comma",))
    assert await notices(events, "cache") == [
        {"outcome": "miss"},
        {"outcome": "hit", "age": 59},
        {"outcome": "miss"},
    ]


async def test_a_thousand_concurrent_identical_calls_reach_the_tool_once():
    weather, runs = counting(Cache(60))
    engine = Engine([weather])
    results = await asyncio.gather(*(engine.call("weather", {"city": "Oslo"}) for _ in range(1000)))
    assert runs == ["Oslo"]
    assert {result.value for result in results} == {1}
    assert len({result.call_id for result in results}) == 1000


async def test_no_caller_gets_anothers_value():
    @tool(effect="read", policies=[Cache(60, key="same")])
    async def whoami(ctx: Context) -> list:
        await asyncio.sleep(0)
        return [ctx.caller.id, sorted(ctx.caller.scopes)]

    engine = Engine([whoami])
    callers = [Caller(f"u{n % 50}", scopes=["admin"] * (n % 3 == 0)) for n in range(1000)]
    for _ in ("in flight", "stored"):
        results = await asyncio.gather(*(engine.call("whoami", {}, caller) for caller in callers))
        assert [r.value for r in results] == [[c.id, sorted(c.scopes)] for c in callers]


async def test_without_a_caller_values_are_private_to_the_session():
    weather, _ = counting(Cache(60))
    engine = Engine([weather])
    values = []
    for name in "aba":
        turn = await engine.session(name).respond(ScriptedTurn(("weather", {"city": "x"})).body())
        values.append(turn.results[0].value)
    assert values == [1, 2, 1]


async def test_a_shared_cache_with_a_key_ignores_the_caller_and_other_arguments():
    weather, runs = counting(Cache(60, key="weather_{city}", shared=True))
    engine = Engine([weather])
    await engine.call("weather", {"city": "Oslo"}, ANN)
    await engine.call("weather", {"city": "Oslo", "unit": "F"}, BOB)
    await engine.call("weather", {"city": "Rome"}, BOB)
    assert runs == ["Oslo", "Rome"]


def test_threads_with_their_own_loops_share_one_run():
    runs, results, waiting = [], [], threading.Barrier(8, timeout=5)

    @tool(effect="read", policies=[Cache(60)])
    def slow() -> str:
        runs.append(1)
        all_joined.wait(5)
        return "done"

    async def join():
        task = await started(FakeClock(), engine.call("slow"))
        waiting.wait()
        all_joined.set()
        results.append((await task).value)

    all_joined, engine = threading.Event(), Engine([slow])
    threads = [threading.Thread(target=lambda: asyncio.run(join())) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (runs, results) == ([1], ["done"] * 8)


async def test_a_run_on_a_stopped_loop_holds_nobody_up():
    engine, clock, reads, _ = gated(Cache(60))
    loop = asyncio.new_event_loop()
    stuck = await asyncio.to_thread(loop.run_until_complete, started(clock, engine.call("read")))
    assert (await answered(clock, engine.call("read"), reads, "fresh")).value == "fresh"
    stuck.cancel()
    await asyncio.to_thread(loop.run_until_complete, asyncio.wait([stuck]))
    loop.close()


async def test_a_failure_is_shared_but_not_kept():
    engine, clock, reads, _ = gated(Cache(60))
    leader, follower = [await started(clock, engine.call("read")) for _ in range(2)]
    reads[0].set_exception(ToolError("No such city."))
    assert (await leader).content == (await follower).content == "Error (failed): No such city."
    assert (await answered(clock, engine.call("read"), reads, 5)).value == 5


async def test_a_follower_takes_over_from_a_cancelled_leader():
    engine, clock, reads, _ = gated(Cache(60))
    leader, *followers = [await started(clock, engine.call("read")) for _ in range(4)]
    leader.cancel()
    await clock.advance()
    reads[1].set_result("second run")
    assert [(await follower).value for follower in followers] == ["second run"] * 3
    assert len(reads) == 2


async def test_the_leaders_refusal_does_not_fail_the_others():
    async def slowly(args, ctx):
        await clock.sleep(1)
        raise ToolError("No substitute.")

    clock = FakeClock()
    limit = RateLimit(1, per=60, by="caller")
    weather, _ = counting(Cache(60, shared=True), limit, Fallback(slowly))
    engine = Engine([weather], clock=clock)
    await engine.call("weather", {"city": "Rome"}, ANN)
    calls = [engine.call("weather", {"city": "Oslo"}, caller) for caller in (ANN, BOB)]
    ann, bob = await clock.run(asyncio.gather(*calls))
    assert (ann.error.code, bob.value) == ("rate_limited", 2)


async def test_a_private_fallback_does_not_leak_through_a_shared_run():
    engine, clock, reads, _ = gated(Cache(1, shared=True), Fallback(ttl=60))
    await answered(clock, engine.call("read", {}, ANN), reads, "Ann's")
    await clock.advance(2)
    ann, bob = [await started(clock, engine.call("read", {}, caller)) for caller in (ANN, BOB)]
    reads[1].set_exception(ConnectionError())
    await clock.advance()
    reads[2].set_exception(ConnectionError())
    assert ((await ann).value, (await ann).degraded, (await bob).ok) == ("Ann's", True, False)
    assert (await answered(clock, engine.call("read", {}, ANN), reads, "new")).value == "new"


@dataclass
class Holder:
    items: list


def local_value():
    @dataclass
    class Local:
        items: list

    return Local([1])


@pytest.mark.parametrize("make", [lambda: Holder([1]), local_value])
async def test_changing_a_value_does_not_change_the_next_callers(make):
    @tool(effect="read", policies=[Cache(60)])
    async def read():
        return make()

    engine = Engine([read])
    for _ in range(3):
        result = await engine.call("read")
        assert result.value.items == [1]
        result.value.items.append(2)


async def test_a_value_that_cannot_be_copied_comes_back_as_json_data():
    @tool(effect="read", policies=[Cache(60)])
    async def read():
        value = Holder([1])
        value.lock = threading.Lock()
        return value

    engine = Engine([read])
    await engine.call("read")
    assert (await engine.call("read")).value["items"] == [1]


@pytest.mark.parametrize("bound", [{"max_entries": 2}, {"max_characters": 60}])
async def test_the_least_recently_used_entry_goes_first(bound):
    weather, runs = counting(Cache(60, **bound))
    engine = Engine([weather])
    for city in "abacab":
        await engine.call("weather", {"city": city})
    assert runs == list("abcb")


async def test_hits_are_free():
    weather, _ = counting(Cache(60), Cost(1), Budget(caller=1))
    engine = Engine([weather])
    results = [await engine.call("weather", {"city": city}) for city in "aab"]
    assert [result.ok for result in results] == [True, True, False]


@pytest.mark.parametrize("outcome", ["saved", ConnectionError()])
async def test_a_write_drops_every_callers_entries_and_last_good_values(outcome):
    engine, clock, reads, writes = gated(Cache(60), Fallback(ttl=60))
    await answered(clock, engine.call("read", {}, ANN), reads, "old")
    await answered(clock, engine.call("write", {}, BOB), writes, outcome)
    result = await answered(clock, engine.call("read", {}, ANN), reads, ConnectionError())
    assert (result.ok, len(reads)) == (False, 2)


async def test_a_refused_write_drops_nothing():
    engine, clock, reads, _ = gated(Cache(60))
    await answered(clock, engine.call("read"), reads, "old")
    await engine.call("write", {"unknown": 1})
    assert (await engine.call("read")).value == "old"


async def test_a_late_write_drops_entries_again():
    engine, clock, reads, writes = gated(Cache(60))
    write = await started(clock, engine.call("write"))
    await clock.advance(1)
    assert (await write).error.code == "outcome_unknown"
    await answered(clock, engine.call("read"), reads, "old")
    writes[0].set_result("saved")
    await clock.advance()
    assert (await answered(clock, engine.call("read"), reads, "new")).value == "new"


async def test_a_read_in_flight_across_a_write_is_neither_joined_nor_kept():
    engine, clock, reads, writes = gated(Cache(60))
    before = await started(clock, engine.call("read"))
    await answered(clock, engine.call("write"), writes, "saved")
    after = await started(clock, engine.call("read"))
    reads[0].set_result("old")
    assert (await before).value == "old"
    joiner = await started(clock, engine.call("read"))
    reads[1].set_result("new")
    assert [(await after).value, (await joiner).value, len(reads)] == ["new", "new", 2]


async def test_an_engine_wide_cache_skips_tools_that_it_does_not_fit():
    weather, runs = counting()

    @tool(effect="read")
    async def other(town: str) -> None:
        runs.append(town)

    @tool(effect="write")
    async def save(city: str) -> None:
        runs.append(city)

    engine = Engine([weather, other, save], policies=[Cache(60, key="{city}")])
    for _ in range(2):
        await engine.call("weather", {"city": "w"})
        await engine.call("other", {"town": "o"})
        await engine.call("save", {"city": "s"})
    assert runs == list("wosos")


def aliased(city: Annotated[str, Field(alias="town")]) -> None: ...


@pytest.mark.parametrize(
    ("effect", "make", "fix"),
    [
        ("write", lambda: Cache(1), 'effect="read"'),
        (None, lambda: Cache(1), 'effect="read"'),
        ("read", lambda: Cache(0), "above zero"),
        ("read", lambda: Cache(1, key="{town}"), "the parameters are: city"),
        ("read", lambda: Invalidate("aliased"), "List it on the write"),
        ("write", lambda: Invalidate("missing"), "needs a read"),
        ("write", lambda: Invalidate("aliased"), "needs a read"),
        ("write", lambda: Invalidate(["a"]), "takes the names of reads"),
    ],
)
def test_mistakes_name_their_fix(effect, make, fix):
    with pytest.raises(DefinitionError, match=fix):
        Engine([Tool(aliased, effect=effect, policies=[make()])])
