"""Budgets of sessions and callers that all replicas draw on. A turn's stays with its turn."""

from collections import Counter
from typing import Any

from toolrail.core.call import Call, Handler
from toolrail.core.faults import TRY_LATER
from toolrail.core.result import Result
from toolrail.core.tool import Tool
from toolrail.policies.base import Host, Stage
from toolrail.policies.budget import UNITS, Account, Book, Budget, Meter
from toolrail.policies.shared.visit import Step, Visit, hidden
from toolrail.store.redis.link import Op


def name_of(budget: Budget, book: Book, host: Host) -> str:
    """The same in every replica, and after a change of the limit, which keeps what was spent."""

    def first_to_list() -> dict[Budget, str]:
        tools = (tool for name in sorted(host.tools)[::-1] for tool in host.versions_of(name))
        return {p: tool.name for tool in tools for p in tool.policies if isinstance(p, Budget)}

    lister = host.shared((name_of, Budget), first_to_list).get(budget, "")
    whose = f"group|{budget.group}" if budget.group else f"tool|{lister}" if lister else "engine"
    name = f"budget|{whose}|{book.scope}|{book.period or 0:g}"
    namesakes: Counter[str] = host.shared(name_of, Counter)
    namesakes[name] += 1
    return f"{name}|{namesakes[name]}"


class SharedMeter(Step):
    """Reserves in Redis, and lets the meter judge and price the call on copies of the accounts."""

    stage = Stage.BUDGET

    def __init__(self, meter: Meter, tool: Tool[..., Any], host: Host) -> None:
        super().__init__(tool, host)
        self.books: list[Book] = []
        self._meter = meter
        self._tool = f"charged by {tool.name}"
        self._lists_budget = any(isinstance(p, Budget) and not p.group for p in tool.policies)
        self._clock = host.clock
        self._retention = host.limits.retention

    def question(self, call: Call, token: str) -> Op | None:
        if not self._counts:
            return None
        amount = divmod(self._meter.reservation, UNITS)
        return "reserve", self._accounts(call), self._tool, token, *amount

    @property
    def _counts(self) -> bool:
        return bool(self.books and (self._meter.reservation or self._meter.may_charge))

    def give_back(self, question: Op, answer: Any, visit: Visit) -> None:
        self._settle(question, answer, 0, visit)

    async def balances(self, call: Call) -> dict[Book, Account]:
        """Empty if Redis is down."""
        asking = [("balances", self._accounts(call), self._tool)]
        answers = await self.link.ask(asking) if self.books else None
        return dict(zip(self.books, self._copies(answers[0]), strict=True)) if answers else {}

    async def through(self, call: Call, proceed: Handler, visit: Visit) -> Result:
        meter = self._meter
        if not self._counts:
            return await meter.run(call, proceed)
        question, answer = await visit.ask(self)
        if answer is None and (meter.reservation or self._lists_budget):
            reason = f"its budget cannot be checked now. The arguments were fine. {TRY_LATER}"
            return call.refuse("unavailable", reason, transient=True)
        # An engine's or a group's budget also covers free tools, which must outlast an outage.
        accounts = self._copies(answer["balances"]) if answer else []
        if answer and any(charged for *_, charged in answer["balances"]):
            meter.reservation = meter.reservation or 1
        before = accounts[0].left if accounts else 0
        try:
            return await meter.run(call, proceed, accounts)
        finally:
            cost = before - accounts[0].left if accounts else round(call.cost * UNITS)
            self._settle(question, answer or {}, cost, visit)

    def _accounts(self, call: Call) -> list[Op]:
        return [
            (
                f"{book.name}|{hidden(book.holder(call))}",
                *divmod(book.limit, UNITS),
                (book.period or self._retention) * 1000,
                bool(book.period),
            )
            for book in self.books
        ]

    def _copies(self, balances: list[Any]) -> list[Account]:
        now = self._clock.monotonic()
        return [
            Account(
                book.scope,
                book.limit - round(float(whole)) * UNITS - round(float(part)),
                book.period and now + max(life, 1) / 1000,
            )
            for book, (_, whole, part, life, _) in zip(self.books, balances, strict=True)
        ]

    def _settle(self, question: Op, answer: Any, cost: int, visit: Visit) -> None:
        _, accounts, tool, token, whole, part = question
        more = cost - (whole * UNITS + part if "reserved" in answer else 0)
        for position, account in enumerate(accounts):
            if more > 0:
                visit.tell(("charge", account, tool, token, *divmod(more, UNITS)))
            elif more < 0:
                id = answer["balances"][position][0]
                visit.tell(("refund", account, id, *divmod(-more, UNITS)))
