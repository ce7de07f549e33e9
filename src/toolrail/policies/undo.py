"""How a write is taken back."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from toolrail.core.callbacks import positional_count
from toolrail.core.errors import DefinitionError
from toolrail.core.result import Json
from toolrail.core.tool import Tool, is_async
from toolrail.policies.base import UNDO_CONTEXT, LedgerSetting
from toolrail.results.return_type import ReturnType


class Undo(LedgerSetting):
    """Name a write's compensation, for atomic turns and transactions.

    Args:
        function: `(args, value)` or `(args, value, ctx)`, sync or async. `value` is rebuilt from
            the ledger as the tool's return type, so it is the same after a crash.
        idempotent: It is safe to repeat, so it is retried, and run again after a crash.
    """

    def __init__(self, function: Callable[..., Any], *, idempotent: bool = False) -> None:
        if not callable(function) or positional_count(function) not in (1, 2, 3, None):
            raise DefinitionError(f"Undo takes a function (args, value), got {function!r}.")
        self.function = function
        self.idempotent = idempotent

    def undo_step(self, undone: Tool[..., Any]) -> Tool[..., Any]:
        """A write that takes the arguments of `undone`, and its value from `Call.undoing`."""
        function, return_type = self.function, ReturnType(undone)
        count = max(positional_count(function) or 2, min(2, _most_positional(function)))

        def undo(**arguments: Json) -> Awaitable[None] | None:
            context: Any = arguments.pop(UNDO_CONTEXT)
            value = return_type.load(context._call.undoing)
            outcome = function(*(arguments, value, context)[:count])
            return _finish(outcome) if inspect.isawaitable(outcome) else None

        return Tool(
            undo,
            name=undo_name(undone.name),
            title=f"Undo: {undone.title}",
            effect="write",
            idempotent=self.idempotent,
            timeout=undone.timeout,
            run="task" if is_async(getattr(function, "function", function)) else "thread",
        )


def undo_name(tool_name: str) -> str:
    return f"undo:{tool_name}"


def _most_positional(function: Callable[..., Any]) -> int:
    parameters = inspect.signature(function).parameters.values()
    return sum(parameter.kind <= parameter.POSITIONAL_OR_KEYWORD for parameter in parameters)


async def _finish(outcome: Awaitable[Any]) -> None:
    await outcome
