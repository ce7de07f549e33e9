"""What a call costs, and how much a turn, a session or a caller may spend."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from toolrail.core.call import Call, Handler, Policy
from toolrail.core.clock import Clock
from toolrail.core.errors import DefinitionError
from toolrail.core.result import Result
from toolrail.core.tool import Tool
from toolrail.policies.base import BuiltIn, Host, Stage
from toolrail.policies.fitting import misfit
from toolrail.policies.ranges import check_duration

UNITS = 10**9
"""Amounts are counted in whole billionths, so that sums are exact."""
MAX_ACCOUNTS = 100_000
"""Sessions, or callers, that one budget tracks. The longest idle is forgotten first."""

Amount = float | Decimal


class Cost(BuiltIn):
    """What one call costs, in any unit, however many attempts it takes.

    If the tool reports with `ctx.charge`, this is the most that it is expected to report.
    """

    stage = Stage.BUDGET

    def __init__(self, amount: Amount) -> None:
        self.amount = _checked(self, "amount", amount)

    def attach(self, tool: Tool[..., Any], host: Host) -> Policy | None:
        meter = _meter(tool, host)
        meter.price = meter.reservation = _units(self.amount)
        return meter.link()


class Budget(BuiltIn):
    """Limits on spending. All the tools that one Budget applies to draw on it together.

    Args:
        turn: For one model turn.
        session: For one session.
        caller: For one caller, over all their sessions.
        per: Seconds after which the caller's limit starts afresh. By default it never does.
    """

    stage = Stage.BUDGET
    stacks = True

    def __init__(
        self,
        *,
        turn: Amount | None = None,
        session: Amount | None = None,
        caller: Amount | None = None,
        per: float | None = None,
    ) -> None:
        given = {"turn": turn, "session": session, "caller": caller}
        self.limits = {
            scope: _checked(self, scope, limit)
            for scope, limit in given.items()
            if limit is not None
        }
        if not self.limits:
            raise DefinitionError("Budget has no limit. Give turn=, session= or caller=.")
        self.per = per
        if per is not None:
            check_duration(self, "per")
            if caller is None:
                raise DefinitionError("Budget's per= renews the caller's limit. Give caller= too.")

    def attach(self, tool: Tool[..., Any], host: Host) -> Policy | None:
        meter = _meter(tool, host)
        priced = meter.price or any(isinstance(policy, Cost) for policy in tool.policies)
        if not priced and host.parameters(tool).context_name is None:
            # An engine's Budget stays on, since the engine's Cost may be listed after it.
            misfit(self, tool, "it has no cost to count. Add Cost(amount).")
        for book in host.shared(self, lambda: self._books(host.clock)):
            if book not in meter.books:  # listed by both the engine and the tool
                meter.books.append(book)
        return meter.link()

    def _books(self, clock: Clock) -> list["_Book"]:
        return [
            _Book(scope, _units(limit), self.per if scope == "caller" else None, clock)
            for scope, limit in self.limits.items()
        ]


def _checked(policy: BuiltIn, name: str, amount: object) -> float:
    if isinstance(amount, int | float | Decimal) and 0 <= float(amount) < math.inf:
        return float(amount)
    raise DefinitionError(
        f"{type(policy).__name__} has {name}={amount!r}. Give a number that is zero or more."
    )


def _units(amount: float) -> int:
    # Through its text, since amount * UNITS would be inexact for a large amount.
    return round(Decimal(str(amount)) * UNITS)


class _Account:
    __slots__ = ("left", "renews", "scope")

    def __init__(self, scope: str, left: int, renews: float | None = None) -> None:
        self.scope = scope
        self.left = left
        self.renews = renews


class _Book:
    """The accounts under one limit. Use it only under the engine's lock for budgets."""

    def __init__(self, scope: str, limit: int, period: float | None, clock: Clock) -> None:
        self._scope = scope
        self._limit = limit
        self._period = period
        self._clock = clock
        self._accounts: OrderedDict[str, _Account] = OrderedDict()
        self.account: Callable[[Call], _Account] = (
            self._of_turn if scope == "turn" else self._of_origin
        )

    def _of_turn(self, call: Call) -> _Account:
        shared = call.turn.shared if call.turn else {}
        if self not in shared:
            shared[self] = _Account(self._scope, self._limit)
        account: _Account = shared[self]
        return account

    def _of_origin(self, call: Call) -> _Account:
        accounts = self._accounts
        name = call.origin.owner if self._scope == "caller" else call.origin.conversation
        account = accounts.get(name)
        if account is None or (account.renews and account.renews <= self._clock.monotonic()):
            renews = self._period and self._clock.monotonic() + self._period
            account = accounts[name] = _Account(self._scope, self._limit, renews)
            if len(accounts) > MAX_ACCOUNTS:
                accounts.popitem(last=False)
        accounts.move_to_end(name)
        return account


def _meter(tool: Tool[..., Any], host: Host) -> "_Meter":
    return host.shared((_Meter, tool), lambda: _Meter(tool, host))


class _Meter:
    """A tool's Cost and all its Budgets, as one link: a call reserves from all or from none."""

    def __init__(self, tool: Tool[..., Any], host: Host) -> None:
        self.price = 0
        self.reservation = 0
        self.books: list[_Book] = []
        self._may_charge = host.parameters(tool).context_name is not None
        self._clock = host.clock
        self._lock = host.shared(_Meter, threading.Lock)
        self._linked = False

    def link(self) -> Policy | None:
        linked, self._linked = self._linked, True
        return None if linked else self._run

    async def _run(self, call: Call, proceed: Handler) -> Result:
        reserved = self.reservation
        accounts: list[_Account] = []
        with self._lock:
            for book in self.books:
                account = book.account(call)
                if reserved and account.left < reserved:
                    return self._refuse(call, account)
                accounts.append(account)
            for account in accounts:
                account.left -= reserved
        result = None
        try:
            result = await proceed(call)
            return result
        finally:
            cost = self.price if call.attempts else 0
            # A charge of zero is a report too, and shows only in that the attribute was set.
            if self._may_charge and "cost" in vars(call):
                cost = self._charged(call, result)
            if cost != reserved:
                with self._lock:
                    for account in accounts:
                        account.left += reserved - cost
            call.cost = cost / UNITS
            if call.origin.services.events.subscriptions and call.attempts:
                call.notice("cost", amount=call.cost, left=_least_left(accounts))

    def _charged(self, call: Call, result: Result | None) -> int:
        charged = _units(call.cost)
        if charged:  # With no estimate, the tool still has to stop once nothing is left.
            self.reservation = self.reservation or 1
        cut_short = result is None or (result.error and result.error.code == "timeout") or call.late
        return max(charged, self.price) if cut_short else charged

    def _refuse(self, call: Call, account: _Account) -> Result:
        wait = account.renews and account.renews - self._clock.monotonic()
        whose = "user" if account.scope == "caller" else account.scope
        advice = "Continue with what you have, or tell the user."
        if wait:
            advice = f"It renews in about {math.ceil(wait)} s. {advice}"
        call.notice("over_budget", scope=account.scope, left=account.left / UNITS)
        return call.refuse(
            "over_budget",
            f"it costs more than is left of this {whose}'s budget. {advice}",
            retry_after=wait,
        )


def _least_left(accounts: list[_Account]) -> dict[str, float]:
    left: dict[str, float] = {}
    for account in accounts:
        left[account.scope] = min(account.left / UNITS, left.get(account.scope, math.inf))
    return left
