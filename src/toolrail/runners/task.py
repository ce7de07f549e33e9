"""Runs a tool in a task of its own.

Inline would be faster, but a tool that swallows cancellation could then outlast its timeout,
and its context variables would leak to the caller.
"""

from collections.abc import Callable
from types import CoroutineType
from typing import Any

from toolrail.core.call import Call
from toolrail.core.context import Context
from toolrail.core.result import Json
from toolrail.core.slots import Slots
from toolrail.core.tasks import spawn
from toolrail.runners.base import Job, Outcome


class TaskRunner:
    def __init__(
        self, function: Callable[..., Any], context_name: str | None, grace: float
    ) -> None:
        self.grace: float | None = grace
        self.slots: Slots | None = None
        self.on_loop = True
        self._function = function
        self._context_name = context_name

    def start(self, call: Call, arguments: Json) -> Job:
        if self._context_name:
            arguments = {**arguments, self._context_name: Context(call)}
        return spawn(capture(self._function, arguments))


async def capture(function: Callable[..., Any], arguments: Json) -> Outcome:
    try:
        value = function(**arguments)
        while type(value) is CoroutineType:
            value = await value
        return value, None
    except (KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:  # even SystemExit is only this call's failure
        return None, error
