"""The application that gets killed: its tools, its model, and its ways to recover."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from toolrail import Context, Engine, ToolError, Turn, tool
from toolrail.policies import Approval, Reconcile, Undo
from toolrail.testing import ScriptedTurn

from .bank import Bank
from .children import Report

ORDERS = {"write": ("A", "B"), "approval": ("A",), "rollback": ("A", "B", "declined")}
RECOVERIES = ("same turn", "resume", "repeat", "reword", "recover")
NEW_TURNS = ("repeat", "reword")


@dataclass
class Shop:
    """What outlives its processes."""

    url: str
    bank: Bank
    scenario: str
    reconciles: bool
    amount: int = 10
    response: dict[str, Any] = field(default_factory=dict)

    def ask_model(self, reword: bool = False) -> None:
        """The model says the same again under new ids, or nearly the same."""
        self.amount += reword
        calls = [("pay", {"order": o, "amount": self.amount}) for o in ORDERS[self.scenario]]
        self.response = ScriptedTurn(*calls).body()

    def engine(self, reach: Callable[[str], None] = lambda name: None) -> Engine:
        async def send(action: str, order: str, amount: int, ctx: Context) -> int:
            reach(f"{action}: before")
            key = ctx.idempotency_key
            receipt = await self.bank.send(action, order=order, amount=amount, key=key)
            reach(f"{action}: after")
            return receipt

        async def undo(args: dict[str, Any], receipt: int, ctx: Context) -> None:
            await send("undo", args["order"], args["amount"], ctx)

        policies = {"write": [], "approval": [Approval()], "rollback": [Undo(undo)]}[self.scenario]
        if self.reconciles:
            policies.append(Reconcile(self.bank.reconcile))

        @tool(effect="write", policies=policies)
        async def pay(order: str, amount: int, ctx: Context) -> int:
            if order == "declined":
                raise ToolError("The card was declined.")
            return await send("pay", order, amount, ctx)

        return Engine([pay], self.url)

    async def take_turn(self, engine: Engine, action: str) -> Turn:
        session = engine.session(self.bank.account)
        if action == "resume":
            return await session.resume()
        return await session.respond(self.response, atomic=self.scenario == "rollback")

    async def serve(self, action: str, report: Report, reach: Callable[[str], None]) -> None:
        """One process's life."""
        async with self.engine(reach) as engine:
            report("started")
            if action == "recover":
                await engine.ledger.recover()
                return
            turn = await self.take_turn(engine, action)
            while turn.pending:
                report("asked")
                reach("asked")
                await engine.approve(turn.pending[0].id, by="ann")
                report("approved", turn.pending[0].id)
                turn = await self.take_turn(engine, action := "resume")
            report("answered", {"by": action, "results": summary(turn)})
            reach("answered")


def summary(turn: Turn) -> list[list[Any]]:
    return [[result.error.code if result.error else "ok", result.value] for result in turn.results]
