"""A copy of an engine in which no write is real, and no case can affect another."""

import copy
from collections.abc import Callable, Collection, Iterable
from functools import cache, partial
from typing import Any

from toolrail.core.call import Call, Handler, Policy
from toolrail.core.result import Json, Result
from toolrail.core.tool import Tool
from toolrail.engine.engine import Engine
from toolrail.evals.cases import RecordedResult
from toolrail.evals.take import UNDO, Witness, defaults_of, take
from toolrail.policies import (
    Breaker,
    Budget,
    Cache,
    Canary,
    Check,
    Fallback,
    Judge,
    Once,
    RateLimit,
)
from toolrail.policies.base import BuiltIn, Host, Stage
from toolrail.policies.dry_run import StandIn


def rehearsal_of(engine: Engine, only: Collection[str] | None, real: Collection[str]) -> Engine:
    """It has no store, Redis, Temporal server or exporter. The tools in `real` always run."""
    runtime, made = engine._runtime, dict[int, object]()

    def apart(policies: Iterable[object]) -> list[object]:
        # One policy may be shared by several tools, and then so must its replacement.
        each = (made.setdefault(id(policy), _apart(policy)) for policy in policies)
        return [policy for policy in each if policy is not None]

    tools = []
    for name in engine.tools if only is None else only:
        for tool in map(copy.copy, engine.versions(name)):
            tool.policies = tuple(apart(tool.policies))
            tools.append(tool)
    own = [Breaker(None), _Unchecked(real), _Checked(real)]
    rehearsal = Engine(
        tools,
        policies=[*apart(runtime.policies), *own],
        temporal="local",
        resources=runtime.resources.factories if runtime.resources else None,
        routing=runtime.finder.routing if only is None else None,
        limits=runtime.limits,
        clock=runtime.clock,
    )
    rehearsal._runtime.events.observe(Witness())
    return rehearsal


def _apart(policy: object) -> object:
    """The policy without any memory that spans sessions, or None if that is all it has."""
    if isinstance(policy, Cache | Breaker | RateLimit | Canary):
        return None
    if isinstance(policy, Judge):  # which would ask a live model, even offline
        return None
    if isinstance(policy, Fallback) and policy.to is None:
        return None
    if isinstance(policy, Once):
        return _OnceInACase(policy)
    if isinstance(policy, Budget) and "caller" in policy.limits:
        limits = policy.limits
        most = min(limits["caller"], limits.get("session", limits["caller"]))
        return Budget(turn=limits.get("turn"), session=most)
    return policy


class _OnceInACase(Once):
    def __init__(self, once: Once) -> None:
        self.key = once.key

    def key_function(self, tool: Tool[..., Any], host: Host) -> Callable[[Json], str]:
        key = super().key_function(tool, host)
        return lambda values: take.get().id + key(values)


class _StandsIn(BuiltIn):
    def __init__(self, real: Collection[str]) -> None:
        self._real = real

    def unfit(self, tool: Tool[..., Any]) -> str | None:
        return "it is to run" if tool.name.removeprefix(UNDO) in self._real else None


class _Unchecked(_StandsIn):
    """Stops every write that `_Checked` will not answer. Undo steps keep this stage too."""

    stage = Stage.CONCURRENCY

    def attach(self, tool: Tool[..., Any], host: Host) -> Policy:
        checks: list[object] = [p for p in host.applied.get(tool, ()) if isinstance(p, Check)]
        stand_in = cache(lambda: StandIn(tool, checks, host))
        defaults = defaults_of(tool, host) if tool in host.applied else {}

        async def answer(call: Call, proceed: Handler) -> Result:
            recorded = take.get().recorded(call, defaults)
            if recorded is not None:
                is_later = recorded.checked and tool in host.applied
                return await proceed(call) if is_later else _answer(call, recorded)
            if not tool.writes:
                return await proceed(call)
            call.attempts += 1
            return (await stand_in().run(call)).replace(degraded=False, notes=())

        return answer


class _Checked(_StandsIn):
    """Inside `Check`, which is listed before it, so that a recorded result is checked."""

    stage = Stage.CHECK

    def attach(self, tool: Tool[..., Any], host: Host) -> Policy:
        return partial(_recorded_or_real, defaults_of(tool, host))


async def _recorded_or_real(defaults: Json, call: Call, proceed: Handler) -> Result:
    recorded = take.get().recorded(call, defaults)
    return await proceed(call) if recorded is None else _answer(call, recorded)


def _answer(call: Call, recorded: RecordedResult) -> Result:
    call.attempts += 1  # or the ledger would take it for a call that never started
    if recorded.error is not None:
        return call.fail(recorded.error.code, recorded.error.message)
    return call.succeed(copy.deepcopy(recorded.result))
