"""Runs a program in a pydantic-monty worker process, from one wait for tools to the next.

It uses monty's blocking interface, on our threads. The async one calls into Python from threads
of its own, which can abort a process that is exiting.
"""

import asyncio
import os
import signal
import threading
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import Any, NamedTuple

import pydantic_monty as monty

from toolrail.core import faults, threads
from toolrail.core.clock import Clock
from toolrail.core.errors import Refusal
from toolrail.core.limits import Limits
from toolrail.core.slots import Slots
from toolrail.core.tasks import resolve

PROGRAMS = 16
"""How many may be under way at once. Each holds a process."""
SUSPENSIONS_PER_CALL = 4
MESSAGE_CHARACTERS = 1000


class Request(NamedTuple):
    id: int
    function: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Ended(NamedTuple):
    value: Any
    not_awaited: list[str]


class Sandbox:
    def __init__(self, limits: Limits, clock: Clock) -> None:
        self.limits = limits
        self._clock = clock
        self._slots = Slots(PROGRAMS)
        self._lock = threading.Lock()
        self._pools: dict[int, monty.Monty] = {}

    def pool(self) -> monty.Monty:
        with self._lock:  # by process, since a forked child must leave its parent's workers alone
            if os.getpid() not in self._pools:
                self._pools[os.getpid()] = monty.Monty(max_processes=PROGRAMS).__enter__()
            return self._pools[os.getpid()]

    @asynccontextmanager
    async def program(self, code: str, functions: Collection[str]) -> AsyncIterator["Program"]:
        """Raises Refusal if no worker comes free."""
        slots = self._slots
        if not slots.try_acquire() and not await slots.acquire(
            self.limits.process_wait, self._clock
        ):
            raise Refusal("unavailable", f"Too many programs are running. {faults.TRY_LATER}")
        program = Program(self, code, functions)
        try:
            yield program
        finally:
            try:
                await program.aclose()
            finally:
                slots.release()

    async def aclose(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            await _on_thread(lambda: pool.__exit__(None, None, None))


class Program:
    def __init__(self, sandbox: Sandbox, code: str, functions: Collection[str]) -> None:
        self._sandbox = sandbox
        self._limits = sandbox.limits
        self._code = code
        self._functions = functions
        self._printed = monty.CollectString(self._limits.code_output)
        self._stack = ExitStack()
        self._busy = threading.Lock()
        self._is_closed = False
        self._pid: int | None = None
        self._waiting: Any = None
        self._calls = 0

    @property
    def printed(self) -> str:
        return self._printed.output

    async def advance(self, answers: dict[int, Any]) -> list[Request] | Ended:
        """An answer is a value, or an exception to raise. Raises Refusal if the program fails."""
        outcome: list[Request] | Ended = await _on_thread(lambda: self._advance(answers))
        return outcome

    async def aclose(self) -> None:
        self._is_closed = True
        if self._busy.locked() and self._pid is not None:  # its caller has left
            with suppress(OSError):
                os.kill(self._pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        await _on_thread(self._close)

    def _close(self) -> None:
        with self._busy, suppress(monty.MontyError, RuntimeError):
            self._stack.close()

    def _advance(self, answers: dict[int, Any]) -> list[Request] | Ended:
        with self._busy:
            try:
                if self._waiting is None:
                    return self._until_it_waits(self._start())
                settled = {
                    id: {"exception" if isinstance(answer, Exception) else "return_value": answer}
                    for id, answer in answers.items()
                }
                return self._until_it_waits(self._waiting.resume(settled))
            except monty.MontyError as error:
                raise self._refusal(error) from None

    def _start(self) -> Any:
        limits = self._limits
        bounds: monty.ResourceLimits = {
            "max_feed_duration_secs": limits.code_seconds,
            "max_memory": limits.code_memory,
            "max_suspensions": SUSPENSIONS_PER_CALL * limits.code_calls + 1000,
            "max_total_sleep_secs": limits.code_seconds,
        }
        session = self._stack.enter_context(self._sandbox.pool().checkout(limits=bounds))
        self._pid = session.worker_pid
        if self._is_closed:
            raise Refusal("cancelled", "Its caller has left.")
        lookup = {name: _named(name) for name in self._functions}
        return session.feed_start(self._code, external_lookup=lookup, print_callback=self._printed)

    def _until_it_waits(self, state: Any) -> list[Request] | Ended:
        requests: list[Request] = []
        limits = self._limits
        while not isinstance(state, monty.FutureSnapshot):
            if isinstance(state, monty.MontyComplete):
                value = state.output
                _check_size(value, limits.code_output, "Its value")
                return Ended(value, [request.function for request in requests])
            is_call = isinstance(state, monty.FunctionSnapshot) and not state.is_os_function
            if not (is_call and state.function_name in self._functions):
                state = state.resume_auto()  # which refuses files, the environment and imports
                continue
            self._calls += 1
            if self._calls > limits.code_calls:
                raise Refusal("too_large", f"The code made over {limits.code_calls} tool calls.")
            request = Request(state.call_id, state.function_name, state.args, state.kwargs)
            _check_size(request[2:], limits.argument_bytes, f"An argument of {request.function}")
            requests.append(request)
            state = state.resume({"future": ...})
        self._waiting = state
        return requests

    def _refusal(self, error: monty.MontyError) -> Refusal:
        limits, cause = self._limits, error.exception()
        frames = error.traceback() if hasattr(error, "traceback") else ()
        where = f" at line {frames[-1].line}" if frames else ""
        text = f"{type(cause).__name__}: {cause!s:.{MESSAGE_CHARACTERS}}"
        if isinstance(cause, TimeoutError) or getattr(error, "timed_out", False):
            reason = f"The code ran out of time{where}: its limit is {limits.code_seconds:g} s."
            return Refusal("timeout", f"{reason} ({text})")
        if isinstance(cause, MemoryError):
            reason = f"The code passed its limit on memory or printed output{where}."
            return Refusal("too_large", f"{reason} ({text})")
        return Refusal("failed", f"The code failed{where}. {text}")


def _named(name: str) -> Callable[[], None]:
    """Lets the code hold a tool in a variable. The sandbox calls it by this name."""

    def tool() -> None: ...

    tool.__name__ = name
    return tool


def _check_size(value: Any, limit: int, what: str) -> None:
    """A small heap can hold a huge JSON text, as in a list that holds another many times."""
    room, pending = limit, [value]
    while pending:
        item = pending.pop()
        room -= 1
        if isinstance(item, str | bytes):
            room -= len(item)
        elif isinstance(item, int):
            room -= item.bit_length() // 4
        elif isinstance(item, dict | list | tuple | set | frozenset):
            if len(pending) + len(item) > room:
                room = -1
            else:
                pending += (*item, *item.values()) if isinstance(item, dict) else item
        if room < 0:
            raise Refusal("too_large", f"{what} is over the limit of {limit:,} characters.")


async def _on_thread(work: Callable[[], Any]) -> Any:
    ended: asyncio.Future[threads.Outcome] = asyncio.get_running_loop().create_future()
    threads.submit(work, {}, lambda outcome: resolve(ended, outcome))
    value, error = await ended
    if error is not None:
        raise error
    return value
