"""The runner behind `run="process"`."""

import signal
from typing import Any

from toolrail.core import faults
from toolrail.core.call import Call
from toolrail.core.clock import Clock
from toolrail.core.errors import DefinitionError
from toolrail.core.faults import TRY_LATER
from toolrail.core.result import Json, Result
from toolrail.core.slots import Slots
from toolrail.core.tool import Tool
from toolrail.runners.base import Job, RunnerHost
from toolrail.runners.process.loan import Loan, PackedTool
from toolrail.runners.process.pickling import UnreachableScript, home_of, pack
from toolrail.runners.process.pool import Pool


class ProcessRunner:
    slots: Slots | None = None
    on_loop = False
    grace: float | None = 0

    def __init__(self, tool: Tool[..., Any], context_name: str | None, host: RunnerHost) -> None:
        if host.limits.preempt and not hasattr(signal, "SIGSTOP"):
            raise DefinitionError(
                "This platform cannot suspend a process. Leave out Limits(preempt=True)."
            )
        self._tool = _packed(tool, context_name)
        self._clock = host.clock
        self._wait = host.limits.process_wait
        self._pool = host.shared(Pool, lambda: Pool(host))
        self._prepared: dict[Call, Loan] = {}

    async def prepare(self, call: Call, arguments: Json) -> Clock | Result:
        if not await self._pool.acquire():
            return call.refuse("unavailable", f"all workers are busy. {TRY_LATER}")
        loan = Loan(self._pool, self._tool, call)
        ready = loan.prepare(arguments)
        try:
            in_time = await self._clock.wait(ready, self._wait)
        except BaseException:
            loan.end(kill=True)
            raise
        error = ready.result()[1] if in_time else self._too_slow()
        if error is None:
            self._prepared[call] = loan
            return loan.watch
        loan.end(kill=True)
        reference = faults.report(f"No worker could be made ready for {call.tool.name}", error)
        return call.refuse(
            "failed",
            f"it could not be started (reference {reference}). Try another way or tell the user.",
            reference=reference,
        )

    def start(self, call: Call, arguments: Json) -> Job:
        return self._prepared.pop(call).start()

    def _too_slow(self) -> TimeoutError:
        return TimeoutError(f"Its imports took over Limits.process_wait, {self._wait:g} s.")


def _packed(tool: Tool[..., Any], context_name: str | None) -> PackedTool:
    home = home_of(tool.function)
    problem = f"Tool {tool.name!r} cannot run in a process"
    try:
        return PackedTool(pack(tool.function, home), home, context_name)
    except UnreachableScript as error:
        raise DefinitionError(f"{problem}: {error}") from None
    except Exception as error:
        raise DefinitionError(
            f"{problem}: {error}. Define it with `def` at the top level of a module, or as a "
            'method of an object that can be pickled, or use run="thread".'
        ) from error
