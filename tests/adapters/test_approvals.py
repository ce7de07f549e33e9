"""Each framework's own pause and resume, on the engine's record."""

from contextlib import nullcontext

import pytest

from toolrail import DefinitionError, Engine, tool
from toolrail.policies import Trigger
from toolrail.testing import ScriptedTurn

REFUND = ("refund", {"amount": 9})
LOOK, PAY = ("look", {}), ("pay", {"amount": 5})


async def to_the_end(app, reply, approved=True):
    for _ in range(3):
        if reply.paused is None:
            break
        reply = await app.resume(reply.paused, approved)
    return reply


@pytest.mark.parametrize("stream", [False, True], ids=["body", "streamed"])
async def test_calls_behind_an_approval_wait_and_nothing_runs_twice(start, provider, shop, stream):
    app = start(ScriptedTurn(LOOK, REFUND, PAY, LOOK), "Done.", stream=stream)
    reply = await app.ask("Refund.")
    (approval,) = await shop.engine.approvals()
    assert (reply.asked[0], shop.done) == ("refund", ["looked"])
    assert (await app.resume(reply.paused)).text == "Done."
    assert shop.done == ["looked", "refunded 9", "paid 5", "looked"]
    assert provider.requests[-1].results == ['{"order":"A1"}', "9", "5", '{"order":"A1"}']
    assert (await shop.engine.approval(approval.id)).state == "used"


async def test_two_approvals_in_a_turn_spend_a_limit_of_two(start, provider, shop):
    app = start(ScriptedTurn(REFUND, ("refund", {"amount": 8})), "Done.")
    assert (await to_the_end(app, await app.ask("Refund."))).text == "Done."
    assert shop.done == ["refunded 9", "refunded 8"]
    assert provider.requests[-1].results == ["9", "8"]


@pytest.mark.parametrize("framework", ["langchain", "langgraph", "llama_index"])
async def test_one_answer_decides_one_approval(start, shop):
    app = start(ScriptedTurn(REFUND, ("refund", {"amount": 8})), "Done.")
    second = await app.resume((await app.ask("Refund.")).paused)
    assert (second.asked, shop.done) == (("refund",), ["refunded 9"])
    assert (await app.resume(second.paused, approved=False)).text == "Done."
    assert shop.done == ["refunded 9"]


async def test_a_rejection_closes_the_approval(start, shop):
    app = start(ScriptedTurn(REFUND), "Done.")
    reply = await app.ask("Refund.")
    (approval,) = await shop.engine.approvals()
    assert (await app.resume(reply.paused, approved=False)).text == "Done."
    assert ((await shop.engine.approval(approval.id)).state, shop.done) == ("rejected", [])


@pytest.mark.parametrize("framework", ["openai_agents", "pydantic_ai", "llama_index"])
async def test_a_rejection_stands_against_a_later_approval(start, shop):
    app = start(ScriptedTurn(REFUND), "Done.", "Done.")
    reply = await app.ask("Refund.")
    await app.resume(reply.paused, approved=False)
    assert ((await app.resume(reply.paused)).text, shop.done) == ("Done.", [])


async def test_a_call_that_was_rejected_can_be_asked_about_anew(start, shop):
    app = start(ScriptedTurn(REFUND), "Done.", ScriptedTurn(REFUND), "Done.")
    await app.resume((await app.ask("Refund.")).paused, approved=False)
    await app.resume((await app.ask("Try again.")).paused)
    assert shop.done == ["refunded 9"]


async def test_a_second_refund_on_purpose_needs_its_own_approval(start, shop):
    app = start(ScriptedTurn(REFUND), ScriptedTurn(REFUND), "Done.")
    second = await app.resume((await app.ask("Refund twice.")).paused)
    assert (second.asked, shop.done) == (("refund",), ["refunded 9"])
    await app.resume(second.paused)
    assert shop.done == ["refunded 9"] * 2


async def test_a_malformed_call_is_shown_and_run_as_repaired(start, shop):
    app = start(ScriptedTurn(("refund", "{amount: 9,}")), "Done.")
    reply = await app.ask("Refund.")
    assert [each.arguments for each in await shop.engine.approvals()] == [{"amount": 9}]
    await app.resume(reply.paused)
    assert shop.done == ["refunded 9"]


async def test_nobody_is_asked_about_an_invalid_call(start, shop):
    reply = await start(ScriptedTurn(("refund", {"amount": "lots"})), "Done.").ask("Refund.")
    assert (reply.text, await shop.engine.approvals()) == ("Done.", [])


async def test_a_rejection_undoes_an_atomic_turn_and_the_model_hears(start, provider, shop):
    app = start(ScriptedTurn(PAY, REFUND), "Done.", atomic=True)
    await app.resume((await app.ask("Both.")).paused, approved=False)
    assert shop.done == ["paid 5", "undone"]
    assert "undone" in str(provider.requests[-1].messages)


async def test_a_decision_made_through_the_engine_comes_first(start, shop):
    app = start(ScriptedTurn(REFUND), "Done.")
    reply = await app.ask("Refund.")
    (approval,) = await shop.engine.approvals()
    await shop.engine.reject(approval.id, by="ada")
    assert ((await app.resume(reply.paused)).text, shop.done) == ("Done.", [])


def restarted(start, app, engine):
    """The application in a new process, which has only what the framework has saved."""
    new = start("Done.", engine=engine)
    if hasattr(app, "graph"):
        new.graph.checkpointer = app.graph.checkpointer
    return new


@pytest.mark.parametrize("lost", ["caller", "store"])
async def test_a_resume_that_finds_no_record_repeats_no_write(framework, start, shop, lost):
    app = start(ScriptedTurn(PAY, REFUND))
    reply = await app.ask("Refund.")
    async with Engine(shop.engine.tools.values()) as forgetful:
        other = restarted(start, app, forgetful if lost == "store" else shop.engine)
        other.user["id"] = "the approver" if lost == "caller" else "u1"
        runs_whole_turns = framework not in ("openai_agents", "pydantic_ai")
        refused = pytest.raises(DefinitionError, match="not on record")
        with refused if runs_whole_turns else nullcontext():
            await other.resume(reply.paused)
    assert shop.done == ["paid 5"]
    assert (await restarted(start, app, shop.engine).resume(reply.paused)).text == "Done."
    assert shop.done == ["paid 5", "refunded 9"]


async def test_another_engine_on_the_store_resumes_once(start, provider, shop, tmp_path):
    tools, store = shop.engine.tools.values(), f"sqlite:///{tmp_path / 'toolrail.db'}"
    async with Engine(tools, store) as first:
        app = start(ScriptedTurn(PAY, REFUND, PAY), engine=first)
        reply = await app.ask("Refund.")
    for _ in range(2):
        async with Engine(tools, store) as later:
            assert (await restarted(start, app, later).resume(reply.paused)).text == "Done."
    assert shop.done == ["paid 5", "refunded 9", "paid 5"]
    assert provider.requests[-1].results == ["5", "9", "5"]


async def test_a_triggered_write_waits_for_approval(start, shop):
    @tool(effect="read", policies=[Trigger("refund", arguments={"amount": 3})])
    def complain():
        """Complain."""

    async with Engine([complain, *shop.engine.tools.values()]) as engine:
        app = start(ScriptedTurn(("complain", {}), PAY), "Done.", engine=engine)
        reply = await app.ask("Complain.")
        assert (reply.paused is not None, shop.done) == (True, [])
        await app.resume(reply.paused)
    assert shop.done == ["refunded 3", "paid 5"]
