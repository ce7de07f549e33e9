"""A tool asks its backend what became of a write."""

from collections.abc import Callable
from typing import Any

from toolrail.core import faults
from toolrail.core.call import Call, Origin
from toolrail.core.callbacks import invoke
from toolrail.core.context import Context
from toolrail.core.errors import DefinitionError, ToolError
from toolrail.core.tool import Tool
from toolrail.policies.base import Host, LedgerSetting, when_settled
from toolrail.store import ledger
from toolrail.store.ledger import Outcome
from toolrail.store.records import Entry


class Reconcile(LedgerSetting):
    """Settle an unknown outcome without an operator.

    Args:
        function: `(args, ctx)`, sync or async, where `ctx.idempotency_key` is that of the write.
            It returns the write's value if the write took effect, and raises `ToolError` if it
            did not and never will. None, a retryable `ToolError` or any other exception leaves
            the outcome unknown.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise DefinitionError(f"Reconcile takes a function (args, ctx), got {function!r}.")
        self.function = function

    async def settle(
        self, entry: Entry, tool: Tool[..., Any], host: Host, origin: Origin | None
    ) -> bool:
        """Ask about an unknown entry, as the caller who made it. Returns whether it is settled."""
        if origin is None or origin.conversation != entry.conversation:
            origin = host.origin(entry.caller_id, (), entry.session_id)
        call = Call(entry.call_id, tool.name, tool, entry.arguments, origin)
        call.idempotency_key, call.transaction_id = entry.idempotency_key, entry.transaction
        outcome = await self._ask(call, host)
        # "Not yet" is no answer while the write is still running here.
        if outcome is None or (outcome.state == "cleared" and entry.in_flight):
            return False
        call.notice("reconciled", state=outcome.state)
        for react in when_settled(tool.name, host):
            react()
        return await host.store.run(
            entry.conversation,
            True,
            ledger.resolve,
            entry.id,
            entry.runs,
            outcome,
            "Reconcile",
            host.terms(),
        )

    async def _ask(self, call: Call, host: Host) -> Outcome | None:
        try:
            call.arguments = host.parameters(call.tool).check(call.raw)[0]
            await host.lend_resources(call)
            value = await invoke(
                self.function,
                call.arguments,
                Context(call),
                clock=host.clock,
                seconds=call.tool.timeout,
                blocks=True,
            )
        except ToolError as error:
            return None if error.retryable else Outcome("cleared")
        except Exception as error:
            faults.report(f"Reconciling a call to {call.tool.name} raised", error, call)
            return None
        # False reads as "not found", which must never be taken for the write's value.
        return None if value is None or value is False else Outcome.of(call.succeed(value))
