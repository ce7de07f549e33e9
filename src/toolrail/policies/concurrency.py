"""Bound how many calls run at once."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from toolrail.core.call import Call, Handler, Policy
from toolrail.core.clock import Clock
from toolrail.core.faults import TRY_LATER
from toolrail.core.result import Result
from toolrail.core.slots import Slots
from toolrail.core.tool import Tool
from toolrail.policies.adaptive import Adaptive, Governor
from toolrail.policies.base import BuiltIn, Host, Stage
from toolrail.policies.health import Overload, has_failed
from toolrail.policies.ranges import bad_setting, check_count, check_number
from toolrail.policies.stacking import Stack, check_group, of_group


@dataclass(frozen=True)
class Concurrency(BuiltIn):
    """Runs at most `limit` attempts at once, of a tool or, if listed there, of the engine.

    Args:
        group: Tools that name the same group share the limit.
        queue: Calls that may wait for a slot. More are refused.
        wait: Seconds that a call may wait for a slot.
        adaptive: True, or an `Adaptive`, to stay as far below `limit` as the service needs.
    """

    stage = Stage.CONCURRENCY
    stacks = True

    limit: int
    _: KW_ONLY
    group: str | None = None
    queue: int = 10_000
    wait: float = 30
    adaptive: bool | Adaptive = False

    def __post_init__(self) -> None:
        check_count(self, "limit")
        check_count(self, "queue", least=0)
        check_number(self, "wait")
        check_group(self)
        if not isinstance(self.adaptive, bool | Adaptive):
            raise bad_setting(self, "adaptive", "True, False or Adaptive(...)")

    def attach(self, tool: Tool[..., Any], host: Host) -> Policy | None:
        def make(of: str) -> Gate:
            return host.lasting((self, of), lambda: Gate(self, of))

        gates = host.shared((Concurrency, tool), lambda: Gates(host.clock))
        if group := self.group:
            gate, rank = of_group(host, self, group, lambda: make(f"group|{group}")), 1
        elif any(policy is self for policy in tool.policies):
            gate, rank = make(f"tool|{tool.name}"), 0
        else:
            gate, rank = host.shared(self, lambda: make("engine")), 2
        gates.adaptive |= gate.governor is not None
        local = gates.add(gate, (rank, group or ""), gates.run)
        if local is None or host.redis is None:
            return local
        from toolrail.policies.shared.concurrency import SharedGates

        return SharedGates(gates, tool, host).run


def too_many(call: Call) -> Result:
    reason = f"too many calls are waiting already. The arguments were fine. {TRY_LATER}"
    return call.refuse("unavailable", reason, transient=True)


class Gate:
    def __init__(self, settings: Concurrency, of: str) -> None:
        self.settings = settings
        self.name = f"slots|{of}|line"
        """The same in every replica."""
        self.running: set[str] = set()
        """With Redis, this engine's calls that have the shared slot too."""
        self.slots = Slots(settings.limit)
        adaptive = Adaptive() if settings.adaptive is True else settings.adaptive
        self.governor = Governor(adaptive, self.slots) if adaptive else None

    async def wait(self, call: Call, clock: Clock) -> bool:
        settings, slots = self.settings, self.slots
        if settings.wait and slots.waiting < settings.queue:
            call.notice("concurrency_queued", ahead=slots.waiting, group=settings.group)
            if await slots.acquire(settings.wait, clock):
                return True
        call.notice("concurrency_refused", limit=slots.limit, group=settings.group)
        return False


class Gates(Stack[Gate]):
    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self.adaptive = False
        self._clock = clock

    async def run(self, call: Call, proceed: Handler) -> Result:
        taken, late = 0, call.late
        try:
            for gate in self.limits:
                if not gate.slots.try_acquire() and not await gate.wait(call, self._clock):
                    return too_many(call)
                taken += 1
            late = call.late
            return await (self.measure(call, proceed) if self.adaptive else proceed(call))
        finally:
            if call.late is late:
                self._release(taken)
            else:  # a write was left running, and it still loads the service
                call.late[-1].add_done_callback(lambda _: self._release(len(self.limits)))

    def _release(self, taken: int) -> None:
        for gate in self.limits[:taken]:
            gate.slots.release()

    async def measure(self, call: Call, proceed: Handler) -> Result:
        before, started = call.attempts, self._clock.monotonic()
        try:
            result = await proceed(call)
        except BaseException as error:
            self._report(call, started, has_failed(call, before, error))
            raise
        failed = has_failed(call, before, result)
        self._report(call, started, failed)
        if failed and any(g.governor and g.governor.was_trial(started) for g in self.limits):
            # Finding the edge must not open the breaker.
            return result.replace(error=Overload(**vars(result.error)))
        return result

    def _report(self, call: Call, started: float, failed: bool | None) -> None:
        if failed is None:
            return
        now = self._clock.monotonic()
        for gate in self.limits:
            if gate.governor and (reason := gate.governor.record(started, now, failed)):
                limit, group = gate.slots.limit, gate.settings.group
                call.notice("concurrency_changed", limit=limit, reason=reason, group=group)
