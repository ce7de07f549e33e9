"""Try again after a failure that may pass."""

import asyncio
import math
import os
from dataclasses import KW_ONLY, dataclass
from typing import Any

from toolrail.arguments.wording import sentence
from toolrail.core.call import Call, Handler, Policy
from toolrail.core.clock import Clock
from toolrail.core.faults import TRY_LATER, advise_wait
from toolrail.core.result import Result
from toolrail.core.tasks import CLEANUP_SECONDS, spawn, stop
from toolrail.core.tool import Tool
from toolrail.policies.base import BuiltIn, Host, Stage
from toolrail.policies.health import OUT_OF_TIME
from toolrail.policies.ranges import check_count, check_duration, check_number, check_share
from toolrail.runners.attempt import unknown

DEFAULT_ATTEMPTS = 3
REMOTE_READ_ATTEMPTS = 2
RESERVE = 10
"""Retries that a tool has in hand, however few calls it gets."""
QUIET_SECONDS = 60
"""After this long without a failure, the reserve is whole again."""


@dataclass(frozen=True)
class Retry(BuiltIn):
    """Repeats a call that failed for a transient reason. On by default where that is safe.

    Args:
        attempts: Counts the first, so 1 turns retries off. The default is 3, or 2 for a
            remote read. A pure tool is retried only if it lists a Retry or this is given.
        delay: Seconds before the first retry.
        factor: Each delay is this many times the last. 1 gives a fixed delay.
        max_delay: Delays grow no further. A longer Retry-After ends the call.
        jitter: Each delay is shortened at random by up to this share.
        deadline: Seconds for all attempts and waits together.
        budget: Failed retries allowed for each call of the tool. None allows any number.
    """

    stage = Stage.RETRY

    attempts: int | None = None
    delay: float = 0.1
    _: KW_ONLY
    factor: float = 2
    max_delay: float = 10
    jitter: float = 0.5
    deadline: float | None = None
    budget: float | None = 0.2

    def __post_init__(self) -> None:
        check_number(self, "delay")
        check_number(self, "factor", least=1)
        check_number(self, "max_delay")
        check_number(self, "jitter", most=1)
        if self.attempts is not None:
            check_count(self, "attempts")
        if self.deadline is not None:
            check_duration(self, "deadline")
        if self.budget is not None:
            check_share(self, "budget")

    def unfit(self, tool: Tool[..., Any]) -> str | None:
        only_deadline = self.attempts is None and self.deadline is not None
        if self.attempts == 1 or only_deadline or not tool.writes or tool.idempotent:
            return None
        return (
            'a second attempt could take effect twice. Declare it effect="read", or '
            "idempotent=True if it is safe to repeat under one key, or remove Retry."
        )

    def attach(self, tool: Tool[..., Any], host: Host) -> Policy | None:
        wanted = tool.effect == "read" or any(policy is self for policy in tool.policies)
        repeatable = tool.idempotent if tool.writes else wanted
        usual = REMOTE_READ_ATTEMPTS if tool.remote and not tool.writes else DEFAULT_ATTEMPTS
        attempts = self.attempts or (usual if repeatable else 1)
        if attempts == 1 and self.deadline is None:
            return None
        retrier = _Retrier(self, attempts, host.clock)
        return retrier.run if self.deadline is None else retrier.run_to_deadline


class _Retrier:
    """One tool's retries, and the budget that they come from.

    Each call adds its share to the budget, and a retry that fails uses up one. A call that
    starts finds at most the reserve and the shares of the calls still running, so a healthy
    hour saves up nothing to spend on an outage. The counts need no lock: no update spans a
    point where the interpreter can switch threads.
    """

    def __init__(self, settings: Retry, attempts: int, clock: Clock) -> None:
        self._settings = settings
        self._attempts = attempts
        self._clock = clock
        self._share = settings.budget or 0.0
        self._reserve = float(max(RESERVE, attempts)) if settings.budget else math.inf
        self._balance = self._reserve
        self._running = 0
        self._last_failure = -math.inf

    async def run(self, call: Call, proceed: Handler, end: float = math.inf) -> Result:
        self._running += 1
        if self._balance + self._share <= self._reserve + self._share * self._running:
            self._balance += self._share
        else:
            self._balance = self._reserve + self._share * self._running
        before = call.attempts
        try:
            result = await proceed(call)
            if result.error is None or call.attempts == before:
                return result
            return await self._retry(call, proceed, result, end)
        finally:
            self._running -= 1

    async def run_to_deadline(self, call: Call, proceed: Handler) -> Result:
        end = self._clock.monotonic() + (self._settings.deadline or 0)
        return await self.run(call, lambda call: self._cut_short(call, proceed, end), end)

    async def _retry(self, call: Call, proceed: Handler, result: Result, end: float) -> Result:
        settings, clock = self._settings, self._clock
        longest = max(settings.max_delay, settings.delay)
        backoff, made, latest = settings.delay, 1, result
        while (error := latest.error) is not None and error.transient:
            wait = max(backoff * (1 - settings.jitter * _random()), error.retry_after or 0)
            if made == self._attempts:
                return _give_up(call, result, "attempts")
            if wait > longest:
                return _give_up(call, result, "retry_after")
            if clock.monotonic() + wait >= end:
                return _give_up(call, result, "deadline")
            if not self._spend():
                return _give_up(call, result, "budget")
            call.notice("retry", attempt=made + 1, delay=wait, code=error.code)
            await clock.sleep(wait)
            before = call.attempts
            latest = await proceed(call)
            if latest.error is None:
                self._balance += 1
                return latest
            if call.attempts == before:
                # The refusal would say that the tool did not run, but it did.
                self._balance += 1
                return _give_up(call, result, "refused", latest.error.retry_after)
            if not _may_have_written(call, result):
                result = latest
            backoff, made = min(backoff * settings.factor, longest), made + 1
        return result

    def _spend(self) -> bool:
        now = self._clock.monotonic()
        if now - self._last_failure >= QUIET_SECONDS and self._balance < self._reserve:
            self._balance = self._reserve
        self._last_failure = now
        if self._balance < 1:
            return False
        self._balance -= 1
        return True

    async def _cut_short(self, call: Call, proceed: Handler, end: float) -> Result:
        """Make one attempt, and answer by `end` whether it has finished or not."""
        clock, before = self._clock, call.attempts
        attempt = spawn(_awaited(call, proceed))
        try:
            if await clock.wait(attempt, end - clock.monotonic()):
                return attempt.result()
        except asyncio.CancelledError:
            await stop([attempt])
            raise
        attempt.cancel(OUT_OF_TIME)  # a write that has started runs on, in `call.late`
        await asyncio.wait([attempt], timeout=CLEANUP_SECONDS)
        overdue = f"gave no answer within {self._settings.deadline:g} s"
        if call.attempts == before:
            return call.refuse(
                "unavailable", f"its turn came too late. {TRY_LATER}", transient=True
            )
        if call.tool.writes:
            return unknown(call, overdue, transient=True)
        return call.fail("timeout", f"{call.name} {overdue}. {TRY_LATER}", transient=True)


async def _awaited(call: Call, proceed: Handler) -> Result:
    return await proceed(call)


def _may_have_written(call: Call, result: Result) -> bool:
    code = result.error and result.error.code
    return call.tool.writes and code in ("outcome_unknown", "invalid_result")


def _give_up(call: Call, result: Result, reason: str, wait: float | None = None) -> Result:
    """`wait` is that of a policy which refused the retry. The model is told the longer one."""
    call.notice("retry_stopped", reason=reason)
    error = result.error
    if error is None or (wait or 0) <= (error.retry_after or 0) or _may_have_written(call, result):
        return result
    what = error.message.removesuffix(advise_wait(error.retry_after)).rstrip()
    message = f"{sentence(what)} {advise_wait(wait)}"
    details: dict[str, Any] = vars(error) | {"message": message, "retry_after": wait}
    return call.fail(**details)


def _random() -> float:
    """From 0 to 1. The `random` module's sequence is the application's, which may seed it."""
    return int.from_bytes(os.urandom(2)) / 0xFFFF
