"""A plan's writes happen at most once, however often it is paused, killed or handed in."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

from tests.plans.shop import in_turn, outcome, plan, step
from tests.support import cancel, code, codes, said, until
from toolrail import Caller

PAY_ALL = step("list", "unpaid"), step("pay", "pay", for_each="{step_list}", order="{item}")
NEEDS_APPROVAL = (
    step("list", "unpaid"),
    step("small", "pay", order="{step_list[0]}"),
    step("large", "pay", order="{step_list[1]}", amount=500),
    step("tell", "echo", value="{step_large}"),
)


async def test_the_same_turn_again_gives_the_same_outcome(shop, store_url):
    async with shop.engine(store_url) as engine:
        response = said(plan(*PAY_ALL))
        first = (await engine.session("s").respond(response)).results[0]
        again = (await engine.session("s").respond(response)).results[0]
    assert (shop.paid, again.value) == (["A", "B", "C"], first.value)


async def test_a_plan_waits_for_approval_and_resumes_on_what_it_had_read(shop, store_url):
    async with shop.engine(store_url) as engine:
        turn = await engine.session("s").respond(
            said(plan(*NEEDS_APPROVAL), ("add", {"a": 1, "b": 1}))
        )
        assert codes(turn) == ["ok", "pending_approval"]
        assert list(outcome(turn.results[0]).values())[2:] == ["pending_approval"] * 2
        assert turn.pending[0].arguments == {"order": "B", "amount": 500}
        await engine.approve(turn.pending[0].id, by="operator")
        for _ in range(2):
            turn = await engine.session("s").resume()
            assert (codes(turn), turn.pending) == (["ok", "ok"], [])
            assert outcome(turn.results[0])["tell"] == "paid 500 for B"
    assert (shop.paid, shop.log.count("unpaid")) == (["A", "B"], 1)


async def test_outside_a_session_the_same_plan_again_collects_the_approval(shop, store_url):
    async with shop.engine(store_url) as engine:
        await engine.call(*plan(*NEEDS_APPROVAL))
        [pending] = await engine.approvals()
        await engine.approve(pending.id, by="operator")
        assert outcome(await engine.call(*plan(*NEEDS_APPROVAL)))["tell"] == "paid 500 for B"
        assert shop.paid == ["A", "B"]
        shop.unpaid += ["D"]
        await engine.call(*plan(*NEEDS_APPROVAL))  # which is a new plan, now that it has ended
        assert shop.paid == ["A", "B", "C"]


async def test_a_key_is_a_plans_identity(shop):
    engine = shop.engine()
    first, again = [await engine.call(*plan(*PAY_ALL), key="k") for _ in range(2)]
    assert (shop.paid, again.value) == (["A", "B", "C"], first.value)
    assert (first.replayed, again.replayed) == (False, True)
    other = await engine.call(*plan(step("a", "pay", order="D")), key="k")
    assert (code(other), len(shop.paid)) == ("duplicate", 3)


@pytest.mark.parametrize("door", ["call", "session"])
async def test_a_caller_who_leaves_and_tries_again_repeats_no_write(shop, store_url, door):
    steps = [step(order, "pay", order=order) for order in "ABC"]
    async with shop.engine(store_url) as engine:

        def send():
            if door == "call":
                return engine.call(*plan(*steps))
            return in_turn(engine.session("s"), plan(*steps))

        second = shop.hold("pay B")
        running = asyncio.create_task(send())
        await until(lambda: "pay B" in shop.log)
        await cancel(running)
        second.set()
        assert outcome(await send()) == {order: f"paid 1 for {order}" for order in "ABC"}
    assert shop.paid == ["A", "B", "C"]


async def test_an_unknown_outcome_stops_later_writes_of_the_plan_and_of_its_turn(shop):
    steps = step("a", "pay", order="lost"), step("b", "email", text="x"), step("c", "echo", value=1)
    turn = await shop.engine().session().respond(said(plan(*steps), ("email", {"text": "y"})))
    assert outcome(turn.results[0]) == {"a": "outcome_unknown", "b": "skipped", "c": 1}
    assert codes(turn) == ["ok", "skipped"]


async def test_a_plan_is_no_way_around_a_held_write(shop):
    engine = shop.engine()
    assert code(await engine.call("pay", {"order": "lost"})) == "outcome_unknown"
    assert outcome(await engine.call(*plan(step("a", "pay", order="lost")))) == {
        "a": "outcome_unknown"
    }
    session = engine.session()
    await in_turn(session, ("pay", {"order": "lost"}))
    assert outcome(await in_turn(session, plan(step("a", "pay", order="A")))) == {"a": "skipped"}
    assert shop.paid == ["lost", "lost"]


@pytest.mark.parametrize("door", ["call", "session"])
async def test_atomic_rolls_back(shop, store_url, door):
    steps = (
        step("a", "pay", for_each=["A", "B"], order="{item}"),
        step("no", "pay", when={"value": "{step_a}", "to": 1}, order="X"),
        step("b", "pay", order="declined"),
        step("c", "pay", order="C"),
    )
    async with shop.engine(store_url) as engine:
        call = plan(*steps, atomic=True)
        result = await (engine.call(*call) if door == "call" else in_turn(engine.session(), call))
    assert outcome(result) == {"a": "cancelled", "no": "skipped", "b": "failed", "c": "skipped"}
    assert shop.paid == []
    assert "These writes were undone" in result.content


async def test_an_unmet_condition_rolls_nothing_back(shop):
    steps = (
        step("a", "pay", order="A"),
        step("b", "pay", when={"value": "{step_a}", "to": 1}, order="B"),
    )
    await shop.engine().call(*plan(*steps, atomic=True))
    assert shop.paid == ["A"]


async def test_an_atomic_plan_needs_an_undo_for_every_write(shop):
    steps = step("a", "pay", order="A"), step("b", "email", text="x")
    assert (code(await shop.engine().call(*plan(*steps, atomic=True))), shop.log) == ("denied", [])


@pytest.mark.parametrize(
    ("then", "paid"), [("approve", ["A", "B"]), ("reject", []), ("talk on", [])]
)
async def test_an_atomic_plan_stays_open_while_it_waits(shop, store_url, then, paid):
    async with shop.engine(store_url) as engine:
        session = engine.session("s")
        turn = await session.respond(said(plan(*NEEDS_APPROVAL, atomic=True)))
        assert shop.paid == ["A"]
        if then == "talk on":
            assert "undone" in (await session.respond(said(("echo", {})))).notes[0]
        else:
            await getattr(engine, then)(turn.pending[0].id, by="operator")
            await session.resume()
    assert shop.paid == paid


async def test_an_atomic_turn_undoes_its_plans_writes(shop):
    response = said(plan(step("a", "pay", order="A")), ("pay", {"order": "declined"}))
    turn = await shop.engine().session().respond(response, atomic=True)
    assert (codes(turn), shop.paid) == (["cancelled", "failed"], [])


async def test_a_scope_lost_during_approval_stops_the_step_alone(shop):
    engine = shop.engine()
    response = said(plan(*NEEDS_APPROVAL[:3], step("audit", "audit")))
    turn = await engine.session("s", Caller("u", {"admin"})).respond(response)
    await engine.approve(turn.pending[0].id, by="operator")
    turn = await engine.session("s", Caller("u")).resume()
    assert list(outcome(turn.results[0]).values())[2:] == ["paid 500 for B", "denied"]


KILLED = """
import asyncio, os, signal, sys
from tests.plans.shop import Shop, plan, step
from tests.support import said
from toolrail import tool

@tool(effect="read")
async def crash():
    os.kill(os.getpid(), signal.SIGKILL)

steps = (
    step("list", "unpaid"),
    step("first", "pay", order="{step_list[0]}"),
    step("crash", "crash"),
    step("second", "pay", order="{step_list[1]}"),
)
asyncio.run(Shop().engine(sys.argv[1], crash).session("s").respond(said(plan(*steps))))
"""


async def test_a_killed_plan_resumes_in_another_process(shop, durable_url):
    from toolrail import tool

    root = Path(__file__).parents[2]
    assert subprocess.run([sys.executable, "-c", KILLED, durable_url], cwd=root).returncode == -9
    shop.unpaid.remove("A")  # so reading the list again would skip B
    crash = tool(lambda: None, name="crash", effect="read")
    async with shop.engine(durable_url, crash) as engine:
        turn = await engine.session("s").resume()
    assert outcome(turn.results[0])["first"] == "paid 1 for A"
    assert shop.paid == ["B"]


@pytest.mark.parametrize("again", ["handed in", "resumed"])
async def test_an_entry_that_has_changed_repeats_no_write(shop, store_url, again):
    orders = [{"id": "A", "amount": 1}, {"id": "B", "amount": 500 if again == "resumed" else 1}]
    paying = step("pay", "pay", "{ctx_orders}", order="{item.id}", amount="{item.amount}")
    response = said(plan(step("fee", "pay", ["F"], order="{item}", amount="{ctx_fee}"), paying))
    async with shop.engine(store_url) as engine:
        session = engine.session()
        await session.remember("fee", 2)
        await session.remember("orders", orders)
        turn = await session.respond(response)
        await session.remember("fee", 3)
        await session.remember("orders", [{"id": "A", "amount": 7}])
        for pending in turn.pending:
            await engine.approve(pending.id, by="ann")
        turn = await (session.resume() if turn.pending else session.respond(response))
    assert shop.paid == ["F", "A", "B"]
    assert outcome(turn.results[0])["fee"] == ["paid 2 for F"]
