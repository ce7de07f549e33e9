"""A store that an engine of format version 1 left in mid-work. Every later release must go on.

This pins all that is stored: fields, ids, digests, keys, and the form of a paused turn. If it
fails, write a migration; never make `format_1.sql` again.
"""

import json
from decimal import Decimal
from pathlib import Path

import pytest

from tests.store.backends import connect
from tests.support import codes
from toolrail import Caller, Engine, ToolError, tool
from toolrail.policies import Approval, Once, Undo
from toolrail.testing import FakeClock

ANN = Caller("ann")
START = 1_800_000_000


def open_engine(url, log, is_first_run=False):
    def take_back(args, value):
        if is_first_run:
            raise ToolError("Closed.")
        log.append(f"undo {value}")

    @tool(policies=[Approval(lambda args: args["amount"] > 100), Undo(take_back)])
    async def pay(order: str, amount: Decimal) -> str:
        if amount < 0:
            raise ToolError("Too little.")
        if order == "lost" and is_first_run:
            raise ConnectionError
        log.append(order)
        return f"paid {order}"

    @tool(policies=[Once("{order}")])
    async def ship(order: str) -> None:
        log.append(f"ship {order}")

    @tool(effect="read")
    async def look() -> int:
        return len(log)

    return Engine([pay, ship, look], url, clock=FakeClock(start=START))


def message(id, *calls):
    functions = ({"name": name, "arguments": json.dumps(arguments)} for name, arguments in calls)
    sent = [
        {"id": f"call_{id}Xq7Lm2Zr{n}", "type": "function", "function": function}
        for n, function in enumerate(functions)
    ]
    return {"role": "assistant", "content": None, "tool_calls": sent}


def pay(order, amount=10):
    return "pay", {"order": order, "amount": amount}


PAUSED = message("a", pay("é"), ("look", {}), pay("big", 500.5), pay("behind"))


async def history(engine):
    """What was done to make the store."""
    await engine.session("paused", ANN).respond(PAUSED)
    await engine.session("doubt").respond(message("b", pay("lost")))
    await engine.session("named").respond(message("c", pay("named")), turn_id="t1")
    await engine.session("parked").respond(message("d", pay("half"), pay("x", -1)), atomic=True)
    await engine.call("ship", {"order": "S"}, ANN)
    await engine.call(*pay("keyed"), ANN, key="k1")


@pytest.fixture
def log():
    return []


@pytest.fixture
async def engine(durable_url, log):
    with connect(durable_url) as connection:
        for statement in (Path(__file__).parent / "format_1.sql").read_text().splitlines():
            connection.execute(statement)
    async with open_engine(durable_url, log) as engine:
        yield engine


@pytest.mark.parametrize("way", ["resume", "hand in", "call again"])
async def test_a_paused_turn_goes_on(engine, log, way):
    (request,) = await engine.approvals()
    await engine.approve(request.id, by="boss")
    session = engine.session("paused", ANN)
    if way == "resume":
        turn = await session.resume()
        assert [r.value for r in turn.results] == ["paid é", 1, "paid big", "paid behind"]
        assert turn.messages[0]["tool_calls"] == PAUSED["tool_calls"]
    elif way == "hand in":
        await session.respond(PAUSED)
    else:
        await session.respond(message("e", pay("big", "500.50"), pay("behind")))
    assert log == ["big", "behind"]


async def test_an_unknown_write_still_holds(engine, log):
    session = engine.session("doubt")
    assert codes(await session.respond(message("e", pay("lost")))) == ["outcome_unknown"]
    assert codes(await session.respond(message("f", pay("lost", 9)))) == ["skipped"]
    assert [write.arguments["order"] for write in await engine.ledger.unknown()] == ["lost"]
    assert log == []


async def test_keys_and_turn_ids_still_count(engine, log):
    assert (await engine.call("ship", {"order": "S"})).error.code == "duplicate"
    assert len(await engine.ledger.once_keys("ship")) == 1
    assert (await engine.call(*pay("keyed"), ANN, key="k1")).value == "paid keyed"
    turn = await engine.session("named").respond(message("e", pay("named")), turn_id="t1")
    assert (turn.results[0].value, log) == ("paid named", [])


async def test_a_parked_transaction_is_rolled_back(engine, log):
    (parked,) = await engine.ledger.parked()
    assert (await engine.ledger.roll_back(parked.id, by="op")).state == "undone"
    assert log == ["undo paid half"]
