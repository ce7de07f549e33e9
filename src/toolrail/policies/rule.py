"""Business and permission checks on a call's validated arguments."""

import asyncio
import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from toolrail.arguments.wording import sentence
from toolrail.core import faults
from toolrail.core.call import Call, Handler, Policy
from toolrail.core.callbacks import invoke
from toolrail.core.context import Context
from toolrail.core.errors import Code, DefinitionError, ToolError, text_of
from toolrail.core.result import Json, Result
from toolrail.core.slots import Slots
from toolrail.core.tool import Tool
from toolrail.policies.base import BuiltIn, Host, Stage
from toolrail.policies.fitting import argument_names, misfit, unknown_name
from toolrail.policies.ranges import check_duration

CONCURRENT_AUDITS = 64


class Rule(BuiltIn):
    """Let a call through only if `check` returns True. Several apply in their listed order.

    Args:
        check: A sync or async function of `(args, ctx)`. If it raises or times out, the call
            is `denied`. A plain `def` runs on a thread, and a lambda on the event loop.
        message: What the model reads when the rule is broken.
        code: The rule's own code, in `error.rule`. The default is the function's name.
        field: The argument that it is about. Engine-wide, it skips tools that have none such.
        permission: A breach is `denied`, where that of a business rule is `rejected`.
        audit: Check after the call, without delaying or refusing it, and report a notice.
        timeout: Seconds that the check may take.
    """

    stage = Stage.RULE
    stacks = True

    def __init__(
        self,
        check: Callable[..., Any],
        message: str,
        *,
        code: str | None = None,
        field: str | None = None,
        permission: bool = False,
        audit: bool = False,
        timeout: float = 5,
    ) -> None:
        if not callable(check) or not isinstance(message, str) or not message:
            raise DefinitionError(
                "Rule takes a function and a message, as in "
                'Rule(lambda args: args["amount"] <= 500, "Refunds stop at 500.").'
            )
        if permission and audit:
            raise DefinitionError(
                "A permission rule cannot be audit-only: the call would run before it is "
                "allowed. Remove audit=True."
            )
        name = getattr(check, "__name__", "")
        self.check = check
        self.message = message
        self.code = code or (name if name.isidentifier() else "unnamed")
        self.field = field
        self.permission = permission
        self.audit = audit
        self.timeout = timeout
        check_duration(self, "timeout")
        # A thread costs ten times the rest of a call, and lets a turn's reads overtake each other.
        self._blocks = audit or name != "<lambda>"

    def attach(self, tool: Tool[..., Any], host: Host) -> Policy | None:
        if self.field and misfit(self, tool, unknown_name(self.field, argument_names(tool, host))):
            return None
        return partial(self._audit_after if self.audit else self._enforce, host)

    async def _enforce(self, host: Host, call: Call, proceed: Handler) -> Result:
        refusal = await self._judge(call.arguments, call, host)
        if refusal is None:
            if call.debug:
                call.notice("rule_passed", rule=self.code)
            return await proceed(call)
        call.notice("rule", rule=self.code)
        return refusal

    async def _judge(self, arguments: Json, call: Call, host: Host) -> Result | None:
        """The refusal that the call deserves, if any."""
        code: Code = "denied"
        reference = None
        try:
            verdict = await invoke(
                self.check,
                arguments,
                Context(call),
                clock=host.clock,
                seconds=self.timeout,
                blocks=self._blocks,
            )
            if verdict is True:
                return None
            code, reason = "denied" if self.permission else "rejected", self.message
        except ToolError as error:
            reason = text_of(error)
        except Exception as error:
            reference = faults.report(
                f"The rule {self.code} of {call.tool.name} raised", error, call
            )
            reason = f"a check on it could not be made (reference {reference}). Tell the user."
        return call.refuse(
            code,
            f"{sentence(reason)} (rule {self.code})",
            rule=self.code,
            fields=(self.field,) if self.field else (),
            reference=reference,
        )

    async def _audit_after(self, host: Host, call: Call, proceed: Handler) -> Result:
        arguments = copy.deepcopy(call.arguments)  # the tool may change its own
        answered = False
        try:
            result = await proceed(call)
            answered = result.ok and not result.replayed
            return result
        finally:
            if answered or call.attempts:
                host.background.keep(asyncio.create_task(self._audit(arguments, call, host)))

    async def _audit(self, arguments: Json, call: Call, host: Host) -> None:
        slots = host.shared(self, lambda: Slots(CONCURRENT_AUDITS))
        if not await slots.acquire(self.timeout, host.clock):
            call.notice("audit_skipped", rule=self.code)
            return
        try:
            refusal = await self._judge(arguments, call, host)
        finally:
            slots.release()
        failure = refusal and refusal.error
        reference = failure and failure.reference
        call.notice("audit", rule=self.code, passed=failure is None, reference=reference)
