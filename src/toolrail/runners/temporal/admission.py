"""A worker's checks. Whoever can reach Temporal can send it anything."""

from typing import Any

from toolrail.arguments import Parameters
from toolrail.core.call import Call, Origin, Services
from toolrail.core.caller import Caller
from toolrail.core.errors import DefinitionError, Refusal
from toolrail.core.runs import Run
from toolrail.core.tool import Tool
from toolrail.runners.base import RunnerHost
from toolrail.runners.temporal import parcels
from toolrail.runners.temporal.wire import Envelope, Request


class Declined(Exception):
    """The tool will not run. The text is for the engine's log."""

    def __init__(self, reason: str, transient: bool = False) -> None:
        super().__init__(reason)
        self.transient = transient


class _WithoutDeps(Origin):
    @property
    def deps(self) -> Any:
        raise RuntimeError("ctx.deps stays in the engine's process. Use ctx.resource(name).")

    @deps.setter
    def deps(self, _: Any) -> None: ...


async def read_request(payload: Any, host: RunnerHost) -> Request:
    try:
        return Request.read(await parcels.unwrap(Envelope.model_validate(payload), host))
    except (ValueError, RecursionError) as error:
        raise Declined(f"The request cannot be read: {error!s:.1000}") from None


def admit(
    request: Request, tool: Tool[..., Any], parameters: Parameters, services: Services
) -> Call:
    """The call that the request describes, with its arguments validated again."""
    try:
        caller = request.caller and Caller(*request.caller)
    except DefinitionError as error:
        raise Declined(f"The caller cannot be read: {error!s:.1000}") from None
    origin = (_WithoutDeps if request.has_deps else Origin)(services, caller, request.session_id)
    if not tool.scopes <= origin.scopes:
        raise Declined(f"The caller lacks a scope of {tool.name}.")
    call = Call(request.call_id, tool.name, tool, request.arguments, origin)
    try:
        call.arguments, call.arguments_json, _ = parameters.check(request.arguments)
    except Refusal as refusal:
        fields = ", ".join(refusal.fields)[:500]  # and not its message, which may quote them
        raise Declined(
            f"The worker's {tool.name} does not take these arguments ({refusal.code}: {fields})."
        ) from None
    call.idempotency_key, call.transaction_id = request.idempotency_key, request.transaction_id
    call.attempts = 1
    if request.trace_id:
        call.run = Run(origin, request.trace_id)
    return call
