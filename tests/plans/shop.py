"""Tools that log what they do, for plans and code to call."""

import asyncio
from decimal import Decimal
from typing import Any

from tests.support import said
from toolrail import Engine, ToolError, run_code, run_plan, tool
from toolrail.policies import Approval, Shape, Undo


class Shop:
    def __init__(self):
        self.log = []
        self.paid = []
        self.unpaid = ["A", "B", "C"]
        self.gates = {}

    async def _pass(self, name):
        self.log.append(name)
        if name in self.gates:
            await self.gates[name].wait()

    def hold(self, name):
        return self.gates.setdefault(name, asyncio.Event())

    def engine(self, store=None, *more, **options):
        @tool(effect="read")
        async def echo(value: Any = None, tag: str = "echo"):
            await self._pass(tag)
            return value

        @tool(effect="read")
        async def add(a: int, b: int) -> int:
            self.log.append("add")
            return a + b

        @tool(effect="read")
        async def broken(value: Any = None):
            raise ToolError("It is broken.")

        @tool(effect="read")
        async def unpaid() -> list[str]:
            self.log.append("unpaid")
            return list(self.unpaid)

        @tool(effect="read", policies=[Shape(hidden=["card"])])
        async def customer():
            return {"name": "Kari", "card": "4111-1111-1111-1111"}

        @tool(effect="read", scopes={"admin"})
        async def audit():
            self.log.append("audit")

        async def take_back(arguments, value):
            self.paid.remove(arguments["order"])

        approval = Approval(when=lambda args: args["amount"] > 100)

        @tool(effect="write", policies=[approval, Undo(take_back)])
        async def pay(order: str, amount: Decimal = Decimal(1)) -> str:
            if order == "declined":
                raise ToolError("The card was declined.")
            self.paid.append(order)
            if order in self.unpaid:
                self.unpaid.remove(order)
            await self._pass(f"pay {order}")
            if order == "lost":
                raise ConnectionError
            return f"paid {amount} for {order}"

        @tool(effect="write")
        async def email(text: str):
            await self._pass("email")

        tools = [echo, add, broken, unpaid, customer, audit, pay, email, run_plan, run_code]
        return Engine([*tools, *more], store, **options)


def step(id, name, /, for_each=None, when=None, **args):
    extras = {"for_each": for_each, "when": when}
    return {"id": f"step_{id}", "tool": name, "args": args} | {k: v for k, v in extras.items() if v}


def plan(*steps, **options):
    return "run_plan", {"steps": list(steps), **options}


def outcome(result):
    """Each step's value, or its code."""
    assert result.ok, result.content
    return {
        id.removeprefix("step_"): entry.get("value") if entry["ok"] else entry["code"]
        for id, entry in result.value.items()
    }


async def in_turn(session, call):
    return (await session.respond(said(call))).results[0]


def keywords(**given):
    return given
