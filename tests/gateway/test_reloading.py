import asyncio
import gc
import threading
import weakref

import pytest

from tests.gateway.support import serving
from tests.loopback import Reply
from tests.support import code, until
from toolrail import DefinitionError, Engine, tool
from toolrail.engine.succession import successor
from toolrail.gateway.reloading import Served
from toolrail.policies import Budget, Cache, Concurrency, Cost, Invalidate, Once, RateLimit
from toolrail.sources.watched import Documents
from toolrail.testing import FakeClock


def contract(name, server, more=""):
    return f"name: {name}\neffect: read\nhttp: {{method: GET, url: '{server.url}/{name}'}}\n{more}"


def read(*policies, name="f", gate=None):
    async def answer() -> int:
        if gate is not None:
            await gate.wait()
        return 1

    return tool(answer, name=name, effect="read", policies=policies)


async def codes_of(engine, *names):
    return [code(await engine.call(name)) for name in names]


async def test_an_edit_is_served_a_bad_one_is_not_and_no_call_is_dropped(tmp_path, server, caplog):
    (tmp_path / "a.yaml").write_text(contract("a", server))
    clock, documents, go = FakeClock(), Documents([tmp_path], None, []), threading.Event()
    server.answer(lambda _: go.wait(30) and Reply(1))

    async def edit(name, text):
        (tmp_path / name).write_text(text)
        for _ in range(2):
            looks = len(clock.sleeps)
            await clock.advance(clock.sleeps[-1])
            await until(lambda looks=looks: len(clock.sleeps) > looks)

    async def names():
        return [each["name"] for each in (await client.get("/v1/tools")).json()["tools"]]

    async with serving(Served(Engine(documents.tools(), clock=clock), documents)) as client:
        calling = asyncio.create_task(client.post("/v1/tools/a"))
        await until(lambda: server.requests)
        await edit("a.yaml", contract("b", server, "scopes: [new]"))
        assert await names() == ["b"]
        go.set()
        assert (await calling).json()["value"] == 1
        await edit("c.yaml", "name: [")
        await edit("c.yaml", contract("c", server, "policies: {fallback: absent}"))
        assert caplog.messages.count("reload failed; the old tools stay") == 2
        assert (await client.post("/v1/tools/b")).status_code == 200
        await edit("c.yaml", contract("c", server))
        assert await names() == ["b", "c"]
        await edit("c.yaml", "half a sentence")
        assert await names() == ["b", "c"]
        (tmp_path / "c.yaml").unlink()
        await edit("notes.yaml", "no: contract")
        assert await names() == ["b"]


def test_a_file_is_not_loaded_while_it_is_being_written(tmp_path, server):
    path = tmp_path / "a.yaml"
    path.write_text(contract("a", server, "scopes: [x]"))
    documents = Documents([path], None, [])
    assert documents.edited_tools() is None
    for text in (contract("a", server), contract("a", server, "scopes: [y]")):
        path.write_text(text)
        assert documents.edited_tools() is None
    assert documents.edited_tools()[0].scopes == {"y"}
    assert documents.edited_tools() is None


@pytest.mark.parametrize("group", [None, "g"])
async def test_a_rate_limit_goes_on_counting(group):
    def tools():
        return [read(RateLimit(2, per=999, group=group))]

    first = Engine(tools())
    await first.call("f")
    second = successor(first, tools())
    assert await codes_of(second, "f", "f") == ["ok", "rate_limited"]
    assert await codes_of(first, "f") == ["rate_limited"]


async def test_what_is_spent_stays_spent_even_under_another_limit():
    engine = Engine([read(Cost(1), Budget(caller=2))])
    assert await codes_of(engine, "f", "f") == ["ok", "ok"]
    engine = successor(engine, [read(Cost(1), Budget(caller=2))])
    assert await codes_of(engine, "f") == ["over_budget"]
    engine = successor(engine, [read(Cost(1), Budget(caller=3))])
    assert await codes_of(engine, "f", "f") == ["ok", "over_budget"]


async def test_the_engines_budget_and_a_contracts_group_outlast_a_new_first_tool(tmp_path, server):
    engine = Engine([read(Cost(1))], policies=[Budget(caller=1)])
    await engine.call("f")
    assert await codes_of(successor(engine, [read(Cost(1), name="e")]), "e") == ["over_budget"]
    priced = "cost_per_call: 1\npolicies: {budget: {caller: 1, group: g}}"
    (tmp_path / "b.yaml").write_text(contract("b", server, priced))
    documents = Documents([tmp_path], None, [])
    async with Engine(documents.tools()) as engine:
        assert await codes_of(engine, "b") == ["ok"]
        (tmp_path / "a.yaml").write_text(contract("a", server, priced))
        assert await codes_of(successor(engine, documents.tools()), "a") == ["over_budget"]


async def test_a_call_in_flight_keeps_its_slot():
    gate = asyncio.Event()
    first = Engine([read(Concurrency(1, wait=0), gate=gate)])
    calling = asyncio.create_task(first.call("f"))
    await asyncio.sleep(0)
    second = successor(first, [read(Concurrency(1, wait=0))])
    assert await codes_of(second, "f") == ["unavailable"]
    gate.set()
    await calling
    assert await codes_of(second, "f") == ["ok"]


async def test_the_ledger_in_memory_and_the_events_carry_over():
    @tool(policies=[Once("{id}")])
    async def ship(id: int) -> None: ...

    first = Engine([ship])
    await first.call("ship", {"id": 1})
    with first.events() as events:
        assert code(await successor(first, [ship]).call("ship", {"id": 1})) == "duplicate"
        assert (await anext(events)).name == "ship"


async def test_a_write_of_the_old_engine_makes_the_new_cache_stale(shop):
    @tool(effect="read", policies=[Cache(999)])
    async def total() -> int:
        return sum(shop.paid)

    tools = [total, tool(shop.pay.function, effect="write", policies=[Invalidate("total")])]
    shop.open.clear()
    first = Engine(tools)
    paying = asyncio.create_task(first.call("pay", {"amount": 5}))
    await until(lambda: shop.started)
    third = successor(successor(first, tools), tools)
    assert (await third.call("total")).value == 0
    shop.open.set()
    await paying
    assert (await third.call("total")).value == 5


async def test_search_follows_and_old_engines_are_let_go(sqlite_url):
    engine = Engine([read(name="first")], sqlite_url)
    engine.search("first")
    with pytest.raises(DefinitionError):
        successor(engine, [read(), read()])
    engine = successor(engine, [read(Cache(1), RateLimit(1), name="second")])
    second = weakref.ref(engine._runtime)
    async with successor(engine, [read(name="third")]) as engine:
        gc.collect()
        assert second() is None
        assert [match.name for match in engine.search("third")] == ["third"]
