"""Features two and three at a time, since that is where they break."""

import json
import warnings
from contextlib import aclosing
from types import SimpleNamespace

import pytest

from benchmarks.gauntlet import drivers
from tests.gateway.support import make_key, serving
from tests.support import code, codes, said
from toolrail import Agent, Caller, Engine, run_code, run_plan, tool
from toolrail.policies import (
    Approval,
    Budget,
    Cache,
    Canary,
    Cost,
    Covers,
    Invalidate,
    Remember,
    Trigger,
    Undo,
)
from toolrail.testing import LoopbackProvider, ScriptedModel, ScriptedTurn

PLAN = {
    "steps": [
        {"id": "step_owed", "tool": "owed", "args": {}},
        {"id": "step_hold", "tool": "hold", "args": {"amount": "{step_owed}"}},
        {"id": "step_refund", "tool": "refund", "args": {"amount": "{step_owed}"}},
    ],
    "show": ["step_refund"],
}
FINISHED = ["read", "held 40", "refunded 40"]


@pytest.fixture
def shop():
    done = []

    @tool(effect="read")
    async def owed() -> int:
        """Say what is owed."""
        done.append("read")
        return 40

    @tool(policies=[Undo(lambda arguments, value: done.append("let go"))])
    async def hold(amount: int) -> None:
        """Set money aside."""
        done.append(f"held {amount}")

    @tool(policies=[Approval(), Cost(1), Undo(lambda arguments, value: done.append("taken back"))])
    async def refund(amount: int) -> str:
        """Pay back."""
        done.append(f"refunded {amount}")
        return "R-1"

    return SimpleNamespace(tools=[owed, hold, refund, run_plan], done=done)


@pytest.mark.parametrize(
    ("approved", "atomic", "then"),
    [(True, False, ["refunded 40", "held 1"]), (False, True, ["let go"]), (False, False, None)],
    ids=["approved", "rejected-atomic", "rejected"],
)
@pytest.mark.parametrize("framework", drivers.FRAMEWORKS)
async def test_approval_inside_a_plan_inside_an_adapter(shop, framework, approved, atomic, then):
    warnings.filterwarnings("ignore", category=DeprecationWarning, module="inspect")  # LlamaIndex
    if then is None:  # these two ask about the whole plan, and the others about its step
        then = [] if framework in ("openai_agents", "pydantic_ai") else ["held 1"]
    last = {"id": "step_last", "tool": "hold", "args": {"amount": 1}}
    plan = {"steps": [*PLAN["steps"], last], "atomic": atomic}
    with LoopbackProvider(ScriptedTurn(("run_plan", plan)), "Done.") as provider:
        async with (
            Engine(shop.tools) as engine,
            aclosing(drivers.load(framework)(provider.base_url(), engine)) as app,
        ):
            reply = await app.ask("Refund.")
            assert shop.done == FINISHED[:2]
            assert (await app.resume(reply.paused, approved)).text == "Done."
            assert await engine.approvals() == []
    assert shop.done == [*FINISHED[:2], *then]
    heard = json.dumps(provider.requests[-1].body).replace("\\", "")
    assert f'"step_hold":{{"ok":{json.dumps(not atomic)}' in heard  # whether that write stands


async def test_a_rejection_inside_an_atomic_plan_inside_the_agent(shop):
    model = ScriptedModel(ScriptedTurn(("run_plan", {**PLAN, "atomic": True})), "It was refused.")
    async with Engine(shop.tools) as engine:
        agent = Agent(engine, model)
        (request,) = (await agent.run("Refund.", "chat")).pending
        await engine.reject(request.id, by="ann")
        assert (await agent.resume("chat")).status == "answered"
    assert shop.done == ["read", "held 40", "let go"]


def test_sync_calls_with_each_store_and_a_budget_that_a_pause_does_not_spend(shop, store_url):
    with Engine(shop.tools, store=store_url, policies=[Budget(session=1)]) as engine:
        session = engine.session("chat")
        (request,) = session.respond_sync(said(("run_plan", PLAN))).pending
        engine.approve_sync(request.id, by="ann")
        assert session.resume_sync().results[0].value["step_refund"]["value"] == "R-1"
        twice = [engine.call_sync("hold", {"amount": 1}, key="k") for _ in range(2)]
    assert [result.replayed for result in twice] == [False, True]
    assert shop.done == [*FINISHED, "held 1"]


async def test_a_cache_under_a_canary():
    ran = []

    def price(version, *policies):
        @tool(name="price", version=version, effect="read", policies=policies)
        async def price() -> str:
            ran.append(version)
            return version

        return price

    @tool(effect="write", policies=[Invalidate("price")])
    async def reprice() -> None: ...

    async def prices():
        return {(await engine.call("price", {}, Caller(f"u{n}"))).value for n in range(30)}

    tools = [price("1.0.0"), price("1.1.0", Canary(share=0.5)), reprice]
    async with Engine(tools, policies=[Cache(60, shared=True)]) as engine:
        assert await prices() == {"1.0.0", "1.1.0"}
        await engine.call("reprice")
        await prices()
        assert sorted(ran) == ["1.0.0", "1.0.0", "1.1.0", "1.1.0"]
        await engine.canaries.roll_back("price", by="ann")
        assert await prices() == {"1.0.0"}


async def test_references_through_the_gateway(sqlite_url):
    used = []

    @tool(effect="read", policies=[Remember("token", "token", private=True)])
    async def log_in() -> dict:
        return {"user": "ann", "token": "tok-5b4a3928"}

    @tool(policies=[Approval()])
    async def post(token: str) -> str:
        used.append(token)
        return f"posted with {token}"

    async with serving(Engine([log_in, post], store=sqlite_url)) as client:
        client.headers.update(await make_key(client.engine, "ann"))
        use = ("post", {"token": "{ctx_token}"})
        first = await client.post("/v1/sessions/a/turns", json=said(("log_in", {})))
        paused = await client.post("/v1/sessions/a/turns", json=said(use))
        listed = await client.get("/v1/approvals")
        (request,) = await client.engine.approvals()
        await client.engine.approve(request.id, by="olga", arguments=request.arguments)
        decided = await client.get(f"/v1/approvals/{request.id}")
        resumed = await client.post("/v1/sessions/a/resume")
    assert used == ["tok-5b4a3928"]
    assert resumed.json()["results"][0]["value"] == "posted with {ctx_token}"
    for answer in (first, paused, listed, decided, resumed):
        assert (answer.status_code, used[0] in answer.text) == (200, False), answer.url


@pytest.mark.parametrize(
    "call",
    [
        ("lab", {}),
        ("run_plan", {"steps": [{"id": "step_lab", "tool": "lab", "args": {}}]}),
        ("run_code", {"code": "await lab()"}),
    ],
    ids=lambda call: call[0],
)
async def test_a_dry_run_with_triggers(call):
    ran = []

    @tool(effect="read", policies=[Trigger("book", when=lambda result: True, arguments={})])
    async def lab() -> int:
        ran.append("lab")
        return 9

    @tool(effect="write")
    async def book() -> None:
        ran.append("book")

    async with Engine([lab, book, run_plan, run_code]) as engine:
        turn = said(call)
        assert codes(await engine.session("chat", dry_run=True).respond(turn)) == ["ok"]
        assert ran == []
        await engine.session("chat").respond(turn)
    assert ran == ["lab", "book"]


async def test_a_cached_read_inside_a_plan_costs_nothing():
    @tool(effect="read", policies=[Cache(60), Cost(1)])
    async def fetch(id: int) -> int:
        return id

    plan = {"steps": [{"id": "step_a", "tool": "fetch", "args": {"id": 1}}]}
    async with Engine([fetch, run_plan], policies=[Budget(session=1)]) as engine:
        session = engine.session()
        assert codes(await session.respond(said(("fetch", {"id": 1})))) == ["ok"]
        (result,) = (await session.respond(said(("run_plan", plan)))).results
        assert (code(result), result.value) == ("ok", {"step_a": {"ok": True, "value": 1}})
        assert codes(await session.respond(said(("fetch", {"id": 2})))) == ["over_budget"]


async def test_reads_that_merge_inside_a_plan_cost_one_call():
    @tool(effect="read", policies=[Cost(1), Covers({"logo": "logo", "year": "year"})])
    async def company() -> dict:
        return {"logo": "acme.png", "year": 1999}

    parts = [
        tool(lambda: None, name=n, effect="read", policies=[Cost(1)]) for n in ("logo", "year")
    ]
    plan = {"steps": [{"id": f"step_{part.name}", "tool": part.name} for part in parts]}
    async with Engine([company, *parts, run_plan], policies=[Budget(session=1)]) as engine:
        (result,) = (await engine.session().respond(said(("run_plan", plan)))).results
    assert [step["value"] for step in result.value.values()] == ["acme.png", 1999]
