"""Built-in policies. Each is loaded when it is first named, to keep `import toolrail` quick."""

from importlib import import_module
from typing import TYPE_CHECKING

_MODULES = {
    "Adaptive": "adaptive",
    "Ambiguous": "resolve",
    "Approval": "approval",
    "Breaker": "breaker",
    "Budget": "budget",
    "Cache": "cache",
    "Check": "check",
    "Concurrency": "concurrency",
    "Cost": "budget",
    "Fallback": "fallback",
    "Invalidate": "cache",
    "Once": "once",
    "RateLimit": "rate_limit",
    "Reconcile": "reconcile",
    "Repair": "repair",
    "Resolve": "resolve",
    "Retry": "retry",
    "Rule": "rule",
    "Shape": "shape",
    "Undo": "undo",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(
                f"toolrail.policies has no {name!r}. It has {', '.join(_MODULES)}."
            )
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
