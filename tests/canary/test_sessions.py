"""Who gets a canary, and what becomes of them when it is decided."""

import pytest

from tests.canary.support import callers, calls, offered, session_on
from tests.support import code, codes, said
from toolrail import Agent, Caller, DefinitionError, Engine, ToolError, run_code, run_plan, tool
from toolrail.policies import Approval, Cache, Canary, Once, Undo
from toolrail.routing import Routing
from toolrail.testing import ScriptedModel, ScriptedTurn


async def test_the_share_is_one_in_a_hundred_and_the_same_in_every_engine(shop):
    async def chosen(canary):
        tools = [shop.version("price", "1.0.0"), shop.version("price", "2.0.0", canary)]
        async with Engine(tools) as engine:
            return {n for n in range(3000) if offered(engine.session(str(n))) == "2.0.0"}

    first = await chosen(Canary())
    assert 15 <= len(first) <= 45
    assert first == await chosen(Canary())
    assert first < await chosen(Canary(0.1))


async def test_lone_calls_go_by_their_caller_and_with_none_to_the_stable_version(shop):
    async with Engine(shop.pair(share=0.99)) as engine:
        assert offered(engine) == (await engine.call("price")).value == "1.0.0"
        for caller, version in zip(await callers(engine), ("1.0.0", "1.1.0"), strict=True):
            assert {(await engine.call("price", {}, caller)).value for _ in range(5)} == {version}


async def test_an_incompatible_canary_gets_no_call_that_was_written_for_the_stable_version(shop):
    async with Engine(shop.pair(new="2.0.0", share=0.999)) as engine:
        assert (await engine.call("price", {}, Caller("u"))).value == "1.0.0"
        assert await calls(engine.session("given the engine's schemas")) == "1.0.0"
        assert offered(engine.session("given its own")) == "2.0.0"


async def test_a_resumed_agent_does_not_send_the_canarys_arguments_to_the_stable_version(shop):
    tools = shop.pair(Approval(lambda args: args["n"] == 1), new="2.0.0", effect="write")
    turns = [ScriptedTurn(("price", {"n": n})) for n in (1, 2)]
    model = ScriptedModel(*turns, "Sorry.", turns[1], "Done.")
    async with Engine(tools) as engine:
        agent, id = Agent(engine, model), session_on(engine, "2.0.0").id
        paused = await agent.run("Price it.", id)
        await engine.approve(paused.pending[0].id, by="ops")
        await engine.canaries.roll_back("price", by="ops")
        await agent.resume(id)
        assert ("2.0.0" in str(model.requests[1].tools), shop.ran) == (True, [])
        await agent.run("Again.", id)
        assert ("1.0.0" in str(model.requests[3].tools), shop.ran) == (True, ["1.0.0"])


async def test_a_new_tool_is_hidden_from_other_sessions_in_every_way(shop):
    tools = [shop.version("price", "1.0.0", Canary(0.5)), run_plan, run_code]
    async with Engine(tools, routing=Routing(above=1, pinned=["price"])) as engine:
        inside, outside = session_on(engine, "1.0.0"), session_on(engine, None)
        assert await calls(inside) == "1.0.0"
        assert "price" in [match.name for match in inside.search("price of an item")]
        shop.ran.clear()
        for door in (outside, engine):
            assert "price" not in str(door.schemas("anthropic"))
            assert "price" not in str(door.search("price of an item"))
        assert "price" not in (await outside.select("the price of an item")).names
        turn = await outside.respond(
            said(
                ("price", {}),
                ("pricee", {}),
                ("run_plan", {"steps": [{"id": "step_a", "tool": "price", "args": {}}]}),
                ("run_code", {"code": "await price()"}),
            )
        )
        assert codes(turn)[:2] == ["unknown_tool"] * 2
        assert "Did you mean" not in turn.results[1].content
        assert (code(await engine.call("price")), shop.ran) == ("unknown_tool", [])
        await engine.canaries.promote("price", by="ops")
        assert (offered(outside), await calls(outside)) == ("1.0.0", "1.0.0")


async def test_a_session_that_has_talked_before_does_not_get_a_new_tool_for_that(shop, sqlite_url):
    note = tool(name="note", effect="write")(lambda: None)
    async with Engine([note], sqlite_url) as engine:
        await calls(engine.session("old"), "note")
    async with Engine([note, shop.version("price", "1", Canary(1e-9))], sqlite_url) as engine:
        assert offered(engine.session("old")) is None


async def test_a_session_whose_version_is_gone_does_not_land_on_the_canary(shop, sqlite_url):
    async with Engine([shop.version("price", "1.0.5")], sqlite_url) as engine:
        offered(engine.session("old"))
    async with Engine(shop.pair(share=1e-9), sqlite_url) as engine:
        assert offered(engine.session("old")) == "1.0.0"


async def test_promotion_is_for_new_sessions(shop, store_url):
    async with Engine(shop.pair(), store_url) as engine:
        old = session_on(engine, "1.0.0")
        await engine.canaries.promote("price", by="ops")
        assert offered(old) == offered(engine.session(old.id)) == "1.0.0"
        assert {offered(engine.session()) for _ in range(10)} == {offered(engine)} == {"1.1.0"}


async def test_after_a_rollback_a_session_goes_on_in_a_compatible_version(shop, store_url):
    async with Engine(shop.pair(), store_url) as engine:
        session = session_on(engine, "1.1.0")
        await engine.canaries.roll_back("price", by="ops")
        turn = await session.respond(said(("price", {})))
        assert turn.results[0].value == offered(engine.session(session.id)) == "1.0.0"
        assert "from version 1.1.0 to 1.0.0" in turn.notes[0]
        assert code(await engine.call("price@1.1.0")) == "unavailable"


@pytest.mark.parametrize("reopened", [False, True])
async def test_arguments_for_one_version_never_run_in_an_incompatible_one(shop, reopened):
    async with Engine(shop.pair(new="2.0.0", effect="write")) as engine:
        session = session_on(engine, "2.0.0")
        await engine.canaries.roll_back("price", by="ops")
        session = engine.session(session.id) if reopened else session
        assert (await calls(session), shop.ran) == ("unavailable", [])
        assert (offered(session), await calls(session)) == ("1.0.0", "1.0.0")


async def test_a_new_tool_that_is_rolled_back_leaves_its_sessions(shop):
    async with Engine([shop.version("price", "1.0.0", Canary(1))]) as engine:
        session = session_on(engine, "1.0.0")
        await engine.canaries.roll_back("price", by="ops")
        assert await calls(session) == "unavailable"
        assert offered(session) is None
        turn = await session.respond(said(("price", {})))
        assert (codes(turn), shop.ran) == (["unknown_tool"], [])
        assert turn.notes == ["The tool price has been withdrawn."]


@pytest.mark.parametrize("new", ["1.1.0", "2.0.0"])
@pytest.mark.parametrize("decision", ["roll_back", "promote"])
async def test_a_write_that_is_handed_in_again_is_not_run_by_the_other_version(
    shop, sqlite_url, new, decision
):
    async with Engine(shop.pair(new=new, effect="write"), sqlite_url) as engine:
        first = new if decision == "roll_back" else "1.0.0"
        session, response = session_on(engine, first), said(("price", {}))
        await session.respond(response)
        await engine.call(f"price@{first}", key="k")
        await getattr(engine.canaries, decision)("price", by="ops")
        results = [await engine.call("price", key="k")]
        for _ in range(2):  # before and after the session has seen its tools anew
            results += (await engine.session(session.id).respond(response)).results
            results += (await engine.session(session.id).resume()).results
            offered(engine.session(session.id))
        assert [(each.replayed, each.value) for each in results] == [(True, first)] * 5
        assert shop.ran == [first, first]


async def test_a_once_key_holds_across_versions(shop, sqlite_url):
    async with Engine(shop.pair(Once("{n}"), effect="write"), sqlite_url) as engine:
        found = [await calls(session_on(engine, each), n=1) for each in ("1.1.0", "1.0.0")]
    assert (found, shop.ran) == (["1.1.0", "duplicate"], ["1.1.0"])


async def test_a_write_is_undone_by_its_own_version_though_that_is_rolled_back(shop):
    undone = []

    def booking(version, *policies):
        undo = Undo(lambda args, value: undone.append(version))
        return shop.version("price", version, undo, *policies, effect="write")

    @tool(effect="write", policies=[Undo(lambda args, value: None)])
    async def pay() -> None:
        await engine.canaries.roll_back("price", by="ops")
        raise ToolError("No.")

    async with Engine([pay, booking("1.0.0"), booking("1.1.0", Canary(0.5))]) as engine:
        await session_on(engine, "1.1.0").respond(said(("price", {}), ("pay", {})), atomic=True)
    assert undone == ["1.1.0"]


async def test_a_key_still_gives_the_result_of_a_new_tool_that_is_rolled_back(shop):
    async with Engine([shop.version("price", "1", Canary(1), effect="write")]) as engine:
        await engine.call("price", key="k")
        await engine.canaries.roll_back("price", by="ops")
        assert (await engine.call("price", key="k")).replayed
        assert (code(await engine.call("price", key="other")), shop.ran) == ("unknown_tool", ["1"])


async def test_an_idempotent_write_of_unknown_outcome_is_not_tried_in_the_stable_version(shop):
    async def lost(n: int = 0) -> str:
        raise RuntimeError("The line went dead.")

    options = {"effect": "write", "idempotent": True}
    canary = tool(
        name="price", version="1.1.0", description="1.1.0", policies=[Canary(0.5)], **options
    )
    async with Engine([shop.version("price", "1.0.0", **options), canary(lost)]) as engine:
        session, caller = session_on(engine, "1.1.0"), (await callers(engine))[1]
        for _ in range(2):
            assert await calls(session) == "outcome_unknown"
            assert code(await engine.call("price", {}, caller, key="k")) == "outcome_unknown"
            await engine.canaries.roll_back("price", by="ops")
        assert shop.ran == []


@pytest.mark.parametrize("lists", [False, True])
@pytest.mark.parametrize(("new", "ran"), [("1.1.0", ["1.0.0"] * 2), ("2.0.0", [])])
async def test_a_paused_turn_is_never_finished_by_a_version_that_is_rolled_back(
    shop, lists, new, ran
):
    asks = Approval(when=lambda args: args["n"] == 1)
    async with Engine(shop.pair(asks, new=new, effect="write")) as engine:
        session = session_on(engine, new)
        turn = await session.respond(said(("price", {"n": 1}), ("price", {"n": 2})))
        await engine.approve(turn.pending[0].id, by="ops")
        await engine.canaries.roll_back("price", by="ops")
        if lists:
            offered(session)
        for _ in range(2):
            assert not (await session.resume()).pending
            assert shop.ran == ran


async def test_each_version_has_its_own_cache(shop):
    async with Engine(shop.pair(Cache(60, shared=True))) as engine:
        canary, stable = session_on(engine, "1.1.0"), session_on(engine, "1.0.0")
        assert [await calls(each) for each in (canary, stable, canary)] == [
            "1.1.0",
            "1.0.0",
            "1.1.0",
        ]
        await engine.canaries.roll_back("price", by="ops")
        assert (await calls(canary), shop.ran) == ("1.0.0", ["1.1.0", "1.0.0"])


def test_mistakes_name_their_fix(shop):
    with pytest.raises(DefinitionError, match=r'version="1\.0\.0"'):
        Engine([tool(name="price", policies=[Canary()])(lambda: 1)])
    with pytest.raises(DefinitionError, match="belongs to one tool"):
        Engine([shop.version("price", "1")], policies=[Canary()])
    for settings in ({"share": 5}, {"period": 0}, {"minimum": 0}, {"success": 99}, {"latency": -1}):
        with pytest.raises(DefinitionError, match=f"Canary has {next(iter(settings))}="):
            Canary(**settings)
