"""Shows the developer each step of a call."""

from typing import Any

from toolrail.core.call import Call, Handler, Policy
from toolrail.core.events import Notice
from toolrail.core.result import Result
from toolrail.core.tool import Tool
from toolrail.policies.base import BuiltIn, Host, Stage
from toolrail.results.envelope import clip

PRINTED_CHARACTERS = 2_000


class Debug(BuiltIn):
    """Report each step as a notice, and keep all of a call's notices in `result.debug`.

    They hold what the model must not see, such as hidden fields and exceptions.
    """

    stage = Stage.DEBUG

    def attach(self, tool: Tool[..., Any], host: Host) -> Policy:
        return _watch


class Trace(list[Notice]):
    """A call's notices, which print one to a line."""

    def __str__(self) -> str:
        return "\n".join(map(_line, self))


async def _watch(call: Call, proceed: Handler) -> Result:
    call.debug, call.trace = True, Trace()
    call.notice("sent", arguments=call.sent)
    result = await proceed(call)
    call.notice("answered", content=result.content)
    return result.replace(debug=call.trace)


def _line(step: Notice) -> str:
    details = (
        f"{name}={clip(repr(value), PRINTED_CHARACTERS)}" for name, value in step.details.items()
    )
    return " ".join([f"{step.kind}:", *details])
