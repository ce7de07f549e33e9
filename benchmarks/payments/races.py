"""Eight processes try the same write at once.

    cd benchmarks && python -m payments.races

Prints JSON: for each race, what the bank did and what the processes were told.
"""

import argparse
import asyncio
import json
import os
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from toolrail import Caller, Engine, Result, tool
from toolrail.policies import Once

from .bank import Bank, running_stub
from .children import Child, Report
from .crashes import warm_up
from .shop import Shop
from .stores import durable_stores

PROCESSES = 8


def race(
    bank: Bank, new_engine: Callable[[], Engine], act: Callable[[Engine], Awaitable[list[Result]]]
) -> dict[str, Any]:
    gate, opener = os.pipe()

    async def life(report: Report) -> None:
        async with new_engine() as engine:
            await engine.approvals()  # which connects
            report("ready")
            os.read(gate, 1)
            results = await act(engine)
            report("told", ", ".join(r.error.code if r.error else r.content for r in results))

    children = [Child(life) for _ in range(PROCESSES)]
    for child in children:
        child.next_report()
    os.write(opener, bytes(PROCESSES))
    told = Counter(answer for child in children for _, answer in child.finish())
    os.close(gate)
    os.close(opener)
    return {"effects": [f"{e['kind']} {e['order']}" for e in bank.effects], "told": told}


def one_turn(url: str, bank: Bank, scenario: str) -> dict[str, Any]:
    shop = Shop(url, bank, scenario, reconciles=False)
    shop.ask_model()

    async def approve() -> None:
        async with shop.engine() as engine:
            await engine.approve((await shop.take_turn(engine, "respond")).pending[0].id, by="ann")

    async def act(engine: Engine) -> list[Result]:
        action = "resume" if scenario == "approval" else "respond"
        return (await shop.take_turn(engine, action)).results

    if scenario == "approval":
        asyncio.run(approve())
    return race(bank, shop.engine, act)


def one_key(url: str, bank: Bank) -> dict[str, Any]:
    @tool(policies=[Once("{account}")])
    async def pay(account: str) -> int:
        return await bank.send("pay", order="A")

    async def act(engine: Engine) -> list[Result]:
        return [await engine.call("pay", {"account": bank.account}, Caller(str(os.getpid())))]

    return race(bank, partial(Engine, [pay], url), act)


RACES = {
    "turn": partial(one_turn, scenario="write"),
    "approval": partial(one_turn, scenario="approval"),
    "rollback": partial(one_turn, scenario="rollback"),
    "once": one_key,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--store", help="an empty store; the default is a throwaway of each kind")
    options = parser.parse_args()
    found = {}
    with running_stub() as port, durable_stores(options.store) as urls:
        for store, url in urls.items():
            warm_up(url, port)
            found[store] = {
                name: [run(url, Bank(port)) for _ in range(options.rounds)]
                for name, run in RACES.items()
            }
    print(json.dumps(found))


if __name__ == "__main__":
    main()
