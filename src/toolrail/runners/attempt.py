"""One attempt at a call: start the tool, hold it to its timeout, and say what came of it."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from toolrail.core import faults
from toolrail.core.call import Call
from toolrail.core.clock import Clock
from toolrail.core.errors import ToolError
from toolrail.core.events import Running
from toolrail.core.loops import PerLoop, SharedTimer
from toolrail.core.result import Json, Result
from toolrail.core.tasks import pause, resolve, stop
from toolrail.runners.base import Interrupted, Job, Outcome, Prepare, Runner, RunnerHost

log = logging.getLogger("toolrail")


class Attempt:
    """The end of every tool's chain of policies."""

    def __init__(
        self,
        runner: Runner,
        timeout: float,
        arguments_for: Callable[[Call], Json],
        host: RunnerHost,
    ) -> None:
        self._runner = runner
        self._prepare: Prepare | None = getattr(runner, "prepare", None)
        self._arguments_for = arguments_for
        self._host = host
        self._clock = host.clock
        self._timers = None
        if host.clock.shares_timers and not self._prepare:
            self._timers = PerLoop(lambda loop: SharedTimer(host.clock, timeout, loop))

    async def run(self, call: Call) -> Result:
        runner, clock, timeout = self._runner, self._clock, call.tool.timeout
        arguments = self._arguments_for(call)
        slots = runner.slots
        if slots and not slots.try_acquire() and not await slots.acquire(timeout, clock):
            return call.refuse(
                "unavailable",
                "its earlier calls are all still busy. Continue without it or try later.",
            )
        if self._prepare:
            prepared = await self._prepare(call, arguments)
            if isinstance(prepared, Result):
                return prepared
            clock = prepared
        call.attempts += 1
        services = call.origin.services
        if services.events.subscriptions:
            call.emit(Running, call.attempts)
        deadline = clock.monotonic() + timeout
        job = runner.start(call, arguments)
        try:
            # A tool that never suspends is done after one pause, and needs no timer.
            if runner.on_loop and not job.done():
                await pause()
            if not job.done():
                if self._timers is None:
                    await clock.wait(job, deadline - clock.monotonic())
                else:
                    await self._timers[job.get_loop()].wait(job)
                if not job.done():
                    return self._time_out(call, job)
        except asyncio.CancelledError:
            if call.tool.writes:
                self._run_on(call, job, deadline - clock.monotonic(), clock)
            else:
                await stop([job])
            raise
        if runner.on_loop and clock.monotonic() > deadline:
            log.warning(
                "%s ended past its timeout because the event loop was blocked. If this tool "
                "blocks, make it a plain def, so that it runs on a thread.",
                call.tool.name,
            )
            if not call.tool.writes:
                return _read_timed_out(call)
        value, error = _outcome(job)
        return services.succeed(call, value) if error is None else self._failure(call, error)

    def _time_out(self, call: Call, job: Job) -> Result:
        self._host.stragglers.keep(job)
        if not call.tool.writes:
            job.cancel()
            return _read_timed_out(call)
        self._leave_running(call, job, 0, self._clock)
        return unknown(call, f"gave no answer within {call.tool.timeout:g} s", transient=True)

    def _run_on(self, call: Call, job: Job, seconds_left: float, clock: Clock) -> None:
        """The caller has left, but the write keeps the rest of its time."""
        self._host.stragglers.keep(job)
        self._leave_running(call, job, seconds_left, clock)
        in_time: asyncio.Future[None] = job.get_loop().create_future()
        timer = clock.call_later(seconds_left, resolve, in_time, None)
        call.late[-1].add_done_callback(lambda _: resolve(in_time, None))
        in_time.add_done_callback(lambda _: timer.cancel())
        self._host.background.keep(in_time)

    def _leave_running(self, call: Call, job: Job, seconds_left: float, clock: Clock) -> None:
        """Stopping a write halfway would only add doubt, so it may finish and be recorded."""
        late: asyncio.Future[Result] = job.get_loop().create_future()
        call.late += (late,)

        def finish(_: object) -> None:
            value, error = _outcome(job)
            if isinstance(error, asyncio.CancelledError):
                late.cancel()
            else:
                resolve(late, call.succeed(value) if error is None else self._failure(call, error))

        job.add_done_callback(finish)
        if self._runner.grace is not None:
            timer = clock.call_later(seconds_left + self._runner.grace, job.cancel)
            job.add_done_callback(lambda _: timer.cancel())

    def _failure(self, call: Call, error: BaseException) -> Result:
        if isinstance(error, ToolError):
            message = f"{error.message} {error.hint}" if error.hint else str(error.message)
            return call.fail(
                "failed", message, transient=error.retryable, retry_after=error.retry_after
            )
        reference = faults.report(f"The tool {call.tool.name} raised", error)
        transient = faults.is_transient(error)
        details: dict[str, Any] = {"reference": reference, "transient": transient}
        if transient:
            details["retry_after"] = faults.retry_after(error, self._clock.now())
        interrupted = transient or isinstance(error, asyncio.CancelledError | Interrupted)
        if call.tool.effect == "write" or (call.tool.writes and interrupted):
            return unknown(call, f"broke off with an error (reference {reference})", **details)
        if transient:
            problem = "got no good answer from the service behind it"
            advice = "The arguments may be fine; continue without it or try later."
        else:
            problem = "failed with an internal error"
            advice = "The same call is likely to fail again; try another way or tell the user."
        return call.fail(
            "failed", f"{call.name} {problem} (reference {reference}). {advice}", **details
        )


def _outcome(job: Job) -> Outcome:
    return (None, asyncio.CancelledError()) if job.cancelled() else job.result()


def unknown(call: Call, what_happened: str, **details: Any) -> Result:
    """The result of a write that may or may not have taken effect."""
    return call.fail(
        "outcome_unknown",
        f"{call.name} {what_happened}, so it may or may not have taken effect. Do not try it "
        "another way; check with a read, or tell the user that it is unconfirmed.",
        **details,
    )


def _read_timed_out(call: Call) -> Result:
    return call.fail(
        "timeout",
        f"{call.name} gave no answer within {call.tool.timeout:g} s. "
        "Ask for less, continue without it, or try later.",
        transient=True,
    )
