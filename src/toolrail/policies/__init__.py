"""Built-in policies. Each is loaded when it is first named, to keep `import toolrail` quick."""

from importlib import import_module
from typing import TYPE_CHECKING

_MODULES = {
    "Adaptive": "adaptive",
    "After": "source",
    "Ambiguous": "resolve",
    "Approval": "approval",
    "Breaker": "breaker",
    "Budget": "budget",
    "Cache": "cache",
    "Canary": "canary",
    "Check": "check",
    "Concurrency": "concurrency",
    "Cost": "budget",
    "Covers": "covers",
    "Debug": "debug",
    "DryRun": "dry_run",
    "Fallback": "fallback",
    "Flatten": "flatten",
    "Handle": "handle",
    "Invalidate": "cache",
    "Judge": "judge",
    "Once": "once",
    "Queue": "queue",
    "RateLimit": "rate_limit",
    "Reconcile": "reconcile",
    "Remember": "remember",
    "Repair": "repair",
    "Resolve": "resolve",
    "Retry": "retry",
    "Rule": "rule",
    "RunningMean": "check",
    "Secret": "secret",
    "Shape": "shape",
    "Source": "source",
    "Trigger": "trigger",
    "Undo": "undo",
}

__all__ = list(_MODULES)

if TYPE_CHECKING:
    from toolrail.policies.adaptive import Adaptive as Adaptive
    from toolrail.policies.approval import Approval as Approval
    from toolrail.policies.breaker import Breaker as Breaker
    from toolrail.policies.budget import Budget as Budget
    from toolrail.policies.budget import Cost as Cost
    from toolrail.policies.cache import Cache as Cache
    from toolrail.policies.cache import Invalidate as Invalidate
    from toolrail.policies.canary import Canary as Canary
    from toolrail.policies.check import Check as Check
    from toolrail.policies.check import RunningMean as RunningMean
    from toolrail.policies.concurrency import Concurrency as Concurrency
    from toolrail.policies.covers import Covers as Covers
    from toolrail.policies.debug import Debug as Debug
    from toolrail.policies.dry_run import DryRun as DryRun
    from toolrail.policies.fallback import Fallback as Fallback
    from toolrail.policies.flatten import Flatten as Flatten
    from toolrail.policies.handle import Handle as Handle
    from toolrail.policies.judge import Judge as Judge
    from toolrail.policies.once import Once as Once
    from toolrail.policies.queue import Queue as Queue
    from toolrail.policies.rate_limit import RateLimit as RateLimit
    from toolrail.policies.reconcile import Reconcile as Reconcile
    from toolrail.policies.remember import Remember as Remember
    from toolrail.policies.repair import Repair as Repair
    from toolrail.policies.resolve import Ambiguous as Ambiguous
    from toolrail.policies.resolve import Resolve as Resolve
    from toolrail.policies.retry import Retry as Retry
    from toolrail.policies.rule import Rule as Rule
    from toolrail.policies.secret import Secret as Secret
    from toolrail.policies.shape import Shape as Shape
    from toolrail.policies.source import After as After
    from toolrail.policies.source import Source as Source
    from toolrail.policies.trigger import Trigger as Trigger
    from toolrail.policies.undo import Undo as Undo
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(
                f"toolrail.policies has no {name!r}. It has {', '.join(_MODULES)}."
            )
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
