"""What holds for a turn in every framework."""

import json

import pytest

from benchmarks.gauntlet import drivers
from toolrail import Context, Engine, ToolError, run_plan, tool
from toolrail.events import RunEnded, RunStarted
from toolrail.testing import Fault, ScriptedTurn

PAY = ("pay", {"amount": 5})
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["body", "streamed"])


def history(provider):
    """Each call in the last request, which must be valid JSON, and answered once and in order."""
    messages = provider.requests[-1].messages
    calls = [call for message in messages for call in message.get("tool_calls", ())]
    answered = [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    assert [call["id"] for call in calls] == answered
    return [json.loads(call["function"]["arguments"]) for call in calls]


@streamed_or_not
async def test_a_malformed_call_is_repaired(start, provider, shop, stream):
    app = start(ScriptedTurn(("look", {}), ("pay", "{'amount': '7',}")), "Done.", stream=stream)
    assert (await app.ask("Pay.")).text == "Done."
    assert shop.done == ["looked", "paid 7"]
    assert provider.requests[-1].results == ['{"order":"A1"}', "7"]
    assert len(history(provider)) == 2


@streamed_or_not
async def test_a_call_past_repair_is_answered_each_time(start, provider, shop, stream):
    bad = ScriptedTurn(("refund", "amount is five"))
    assert (await start(bad, bad, bad, "Done.", stream=stream).ask("Pay.")).text == "Done."
    assert ["(unparsable)" in text for text in provider.requests[-1].results] == [True] * 3
    assert (len(history(provider)), shop.done) == (3, [])


async def test_a_streamed_call_that_is_cut_without_a_word_does_not_run(start, provider, shop):
    await start(ScriptedTurn(("pay", '{"amount": 15')), "Done.", stream=True).ask("Pay.")
    assert ("(truncated)" in provider.requests[-1].results[0], shop.done) == (True, [])


@streamed_or_not
async def test_a_write_cut_before_its_arguments_does_not_run(start, provider, shop, stream):
    await start(ScriptedTurn(PAY, ("pay", " "), cut=True), "Done.", stream=stream).ask("Pay.")
    assert ("(truncated)" in provider.requests[-1].results[1], shop.done) == (True, ["paid 5"])


@streamed_or_not
async def test_invented_names_end_no_run_and_reveal_no_hidden_tool(start, provider, shop, stream):
    invented = ScriptedTurn(("refunt", {}), ("pay@1.0.0", {}))
    app = start(invented, invented, invented, "Done.", stream=stream)
    app.user["scopes"] = []
    assert (await app.ask("Pay.")).text == "Done."
    assert provider.requests[-1].tools == ["look", "pay"]
    for text in provider.requests[-1].results:
        assert "(unknown_tool)" in text
        assert "refund" not in text
    assert (len(history(provider)), shop.done) == (6, [])


@streamed_or_not
async def test_calls_under_one_id_are_told_apart(start, provider, shop, stream):
    turn = ScriptedTurn((*PAY, "same"), ("pay", {"amount": 6}, "same"))
    assert (await start(turn, "Done.", stream=stream).ask("Pay.")).text == "Done."
    assert shop.done == ["paid 5", "paid 6"]
    assert history(provider) == [{"amount": 5}, {"amount": 6}]


async def test_a_copy_of_a_call_runs_once(start, provider, shop):
    await start(ScriptedTurn((*PAY, "same"), (*PAY, "same")), "Done.").ask("Pay.")
    assert (shop.done, history(provider)) == (["paid 5"], [{"amount": 5}])


@pytest.mark.parametrize("ids", [(), ("call_0",)], ids=["fresh ids", "counters"])
async def test_a_deliberate_repeat_runs(start, shop, ids):
    turn = ScriptedTurn((*PAY, *ids), id="chatcmpl-1" if ids else None)
    app = start(turn, turn, "Done.", turn, "Done.")
    await app.ask("Pay twice.")
    await app.ask("And again.")
    assert shop.done == ["paid 5"] * 3


async def test_the_same_response_again_is_a_replay(start, provider, shop):
    turn = ScriptedTurn((*PAY, "call_8f3kq9zt2x"), id="chatcmpl-9dk3ls8f2k")
    for _ in range(2):
        await start(turn, "Done.").ask("Pay.")
    assert (shop.done, provider.requests[-1].results) == (["paid 5"], ["5"])


async def test_a_result_that_the_model_never_got_is_not_paid_for_again(start, provider, shop):
    with pytest.raises(Exception, match="overloaded"):
        await start(ScriptedTurn(PAY), Fault(400, "overloaded")).ask("Pay.")
    await start(ScriptedTurn(PAY), "Done.").ask("Pay.")
    assert (shop.done, provider.requests[-1].results) == (["paid 5"], ["5"])


async def test_many_writes_keep_their_order(start, provider, shop):
    await start(ScriptedTurn(*(("pay", {"amount": n}) for n in range(12))), "Done.").ask("Pay.")
    assert shop.done == [f"paid {n}" for n in range(12)]
    assert history(provider) == [{"amount": n} for n in range(12)]


async def test_a_tool_gets_the_caller_the_session_and_the_context(start, provider):
    @tool(effect="read")
    def who(ctx: Context):
        return [ctx.caller.id, ctx.session_id, ctx.deps["scopes"]]

    @tool(effect="read")
    def fails():
        raise ToolError("No.")

    async with Engine([who, fails]) as engine:
        await start(ScriptedTurn(("fails", {}), ("who", {})), "Done.", engine=engine).ask("Who?")
    failure, answer = provider.requests[-1].results
    assert ("Error (failed): No." in failure, answer) == (True, '["u1","c1",["refunds"]]')


@pytest.mark.parametrize("framework", ["openai_agents", "langchain", "pydantic_ai", "llama_index"])
async def test_the_frameworks_own_tools_work_beside_ours(start, provider, shop):
    async def greet(name: str) -> str:
        """Say hello."""
        return f"Hello, {name}."

    turn = ScriptedTurn(("greet", {"name": "Ada"}), PAY, ("look", {}))
    await start(turn, "Done.", functions=[greet]).ask("Pay.")
    assert sorted(provider.requests[-1].results) == ["5", "Hello, Ada.", '{"order":"A1"}']


async def test_the_request_and_the_answer_are_reported(start, shop):
    heard = []
    listener = shop.engine.subscribe(heard.append, runs=True)
    await start(ScriptedTurn(PAY), "Done.").ask("Pay.")
    await shop.engine.aclose()
    listener.close()
    (began,) = (event for event in heard if isinstance(event, RunStarted))
    (ended,) = (event for event in heard if isinstance(event, RunEnded))
    assert (began.request, ended.answer, ended.rounds) == ("Pay.", "Done.", 2)
    assert {event.trace_id for event in heard} == {began.trace_id}


async def test_a_plan_runs_wrapped_tools_and_waits_for_approval(framework, start, provider, shop):
    async def double(number: int) -> int:
        """Double a number."""
        return 2 * number

    steps = [
        {"id": "step_a", "tool": "double", "args": {"number": 2}},
        {"id": "step_b", "tool": "refund", "args": {"amount": "{step_a}"}},
    ]
    wrapped = drivers.load(framework).wrap([double], double={"effect": "pure"})
    async with Engine([*wrapped, shop.engine.tools["refund"], run_plan]) as engine:
        turn = ScriptedTurn(("run_plan", {"steps": steps}))
        app = start(turn, turn, "Done.", engine=engine)
        reply = await app.resume((await app.ask("Refund twice.")).paused)
        assert shop.done == ["refunded 4"]
        assert ((await app.resume(reply.paused)).text, len(shop.done)) == ("Done.", 2)


async def test_a_plan_that_is_rejected_closes_its_approval(start, shop):
    steps = [{"id": "step_a", "tool": "refund", "args": {"amount": 4}}]
    async with Engine([shop.engine.tools["refund"], run_plan]) as engine:
        app = start(ScriptedTurn(("run_plan", {"steps": steps})), "Done.", engine=engine)
        reply = await app.resume((await app.ask("Refund.")).paused, approved=False)
        assert (reply.text, shop.done, await engine.approvals()) == ("Done.", [], [])


async def test_a_sub_agent_does_not_wait_for_the_turn_that_called_it(framework, start, shop):
    async def delegate() -> str:
        """Hand the work on."""
        return (await inner.ask("Pay.")).text

    wrapped = drivers.load(framework).wrap([delegate], delegate={"effect": "write"})
    async with Engine([*wrapped, shop.engine.tools["pay"]]) as engine:
        heard = []
        engine.subscribe(heard.append, runs=True)
        inner = start(engine=engine)
        turns = (ScriptedTurn(("delegate", {})), ScriptedTurn(PAY), "Paid.", "Done.")
        await start(*turns, engine=engine).ask("See to it.")
    runs = [(e.session_id, e.answer) for e in heard if isinstance(e, RunEnded)]
    assert (shop.done, runs) == (["paid 5"], [("c1/sub", "Paid."), ("c1", "Done.")])


async def test_a_run_that_failed_does_not_take_in_the_next(start, shop):
    heard = []
    shop.engine.subscribe(heard.append, runs=True)
    with pytest.raises(Exception, match="overloaded"):
        await start(Fault(400, "overloaded")).ask("First.")
    await start("Done.").ask("Second.")
    await shop.engine.aclose()
    assert [e.request for e in heard if isinstance(e, RunStarted)] == ["First.", "Second."]
    assert [e.outcome for e in heard if isinstance(e, RunEnded)] == ["unfinished", "answered"]


@pytest.mark.parametrize("framework", ["openai_agents", "pydantic_ai"])
async def test_a_tool_whose_scope_is_revoked_in_the_run_ends_no_run(start, provider, shop):
    def revoke(_):
        app.user["scopes"] = []
        return ScriptedTurn(PAY)

    refunds = [ScriptedTurn(("refund", {"amount": n})) for n in range(3)]
    app = start(revoke, *refunds, "Done.")
    assert ((await app.ask("Pay.")).text, shop.done) == ("Done.", ["paid 5"])
    assert ("refund" in provider.requests[0].tools, provider.requests[1].tools) == (
        True,
        ["look", "pay"],
    )
