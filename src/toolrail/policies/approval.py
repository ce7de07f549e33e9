"""A person decides before a call runs."""

from collections.abc import Callable
from typing import Any

from toolrail.core import faults
from toolrail.core.call import Call, Step
from toolrail.core.callbacks import invoke, positional_count
from toolrail.core.context import Context
from toolrail.core.errors import DefinitionError
from toolrail.core.limits import DAY
from toolrail.core.tool import Tool
from toolrail.policies.base import Host, LedgerSetting
from toolrail.policies.ranges import check_duration
from toolrail.store import ledger
from toolrail.store.records import Entry


class Approval(LedgerSetting):
    """Pause a valid, authorised call until `Engine.approve` or `Engine.reject`.

    Args:
        when: `(args, ctx) -> bool`, sync or async. Without it, always. If it raises, the call
            needs approval. `ctx.history` and `ctx.total` show the session's earlier writes.
        expires: Seconds from the request within which it must be decided and used.
    """

    engine_wide = True

    def __init__(
        self, when: Callable[..., Any] | None = None, *, expires: float = 14 * DAY
    ) -> None:
        if when is not None and not (callable(when) and (positional_count(when) or 0) <= 2):
            raise DefinitionError(f"Approval(when=...) takes a function (args, ctx), got {when!r}.")
        self.when = when
        self.expires = expires
        check_duration(self, "expires")

    def unfit(self, tool: Tool[..., Any]) -> str | None:
        return None  # a sensitive read may need approval too

    async def judge(self, call: Call, terms: ledger.Terms, host: Host) -> None:
        """Set in `terms` whether the call needs approval, and what that rests on."""
        if self.when is None or await self._is_needed(self.when, call, terms, host):
            terms.approval_life = self.expires

    async def _is_needed(
        self, when: Callable[..., Any], call: Call, terms: ledger.Terms, host: Host
    ) -> bool:
        entries: list[Entry] = []
        conversation, was_read = call.origin.conversation, False
        if call.turn is not None and positional_count(when) != 1:
            entries = await host.store.run(conversation, False, ledger.history, conversation)

        def history() -> list[Step]:
            nonlocal was_read
            was_read = True
            made = ((e, host.maker(e.tool, e.version) or host.tools.get(e.tool)) for e in entries)
            return [
                Step(entry.tool, host.parameters(tool).check(entry.arguments)[0])
                for entry, tool in made
                if tool is not None
            ]

        call.history = history
        try:
            needed = await invoke(
                when, call.arguments, Context(call), clock=host.clock, seconds=call.tool.timeout
            )
        except Exception as error:
            faults.report(f"The approval predicate of {call.tool.name} raised", error, call)
            return True
        finally:
            call.history = None
        if was_read and call.turn is not None:
            terms.history = frozenset(entry.id for entry in entries)
        return bool(needed)
