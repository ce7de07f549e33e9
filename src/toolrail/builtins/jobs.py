"""The tool by which a model or a client follows a long call's handle."""

from typing import Annotated, Any, cast

from pydantic import Field

from toolrail.core import faults
from toolrail.core.call import Call, Handler, Policy
from toolrail.core.errors import StoreError
from toolrail.core.result import Result
from toolrail.core.tool import Tool, tool
from toolrail.engine.runtime import Runtime
from toolrail.policies.base import BuiltIn, Host, Stage
from toolrail.policies.shape import OWN_ANSWER


class _Following(BuiltIn):
    """Answers in the tool's place, outside its own shaping: the long call's shaping applies."""

    stage = Stage.RESOURCES

    def attach(self, tool: Tool[..., Any], host: Host) -> Policy:
        from toolrail.builtins.following import Job

        async def follow(call: Call, proceed: Handler) -> Result:
            checked = await proceed(call)
            if not checked.ok or call.dry_run:
                return checked
            try:
                return await Job(call, cast(Runtime, host)).follow()
            except StoreError as error:
                reference = faults.report("A job cannot be looked up", error)
                reason = f"the store is out of reach (reference {reference}). Try again later."
                return call.refuse("unavailable", reason, reference=reference)

        return follow


@tool(effect="read", policies=[OWN_ANSWER, _Following()])
async def check_job(
    handle: Annotated[str, Field(max_length=100)],
    wait: Annotated[float, Field(ge=0, le=60)] = 10,
    cancel: bool = False,
) -> Any:
    """Get the result of an earlier call that was still running, or stop it.

    Args:
        handle: The handle that came with that call's answer.
        wait: The most seconds to wait for it to end.
        cancel: Stop it instead. A call that changes something cannot be stopped.
    """
