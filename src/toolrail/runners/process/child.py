"""The inside of a worker: it runs one call after another until its pipe closes."""

import asyncio
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from types import CoroutineType, SimpleNamespace
from typing import Any, cast

from toolrail import runners
from toolrail.core import faults
from toolrail.core.call import Call, Step
from toolrail.core.context import Context
from toolrail.core.errors import ToolError
from toolrail.core.remembered import checked_ttl, entry_name
from toolrail.core.result import Json
from toolrail.results.data import parse
from toolrail.results.encode import encode
from toolrail.runners.base import Runner
from toolrail.runners.process import messages
from toolrail.runners.process.messages import Facts, Prepare, Raised, Report
from toolrail.runners.process.pickling import GUARD_ADVICE, Namespace, home_of, pack, unpack
from toolrail.runners.task import capture


class Child:
    def __init__(self) -> None:
        self._inbox = os.fdopen(os.dup(0), "rb")
        self._outbox = os.fdopen(os.dup(1), "wb")
        # The pipes are ours alone: tools read nothing, and print to standard error.
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._drop_pipes)
        self._lock = threading.RLock()
        self._functions: dict[str, Callable[..., Any]] = {}
        self._loop = asyncio.Runner()
        self._running: Prepare | None = None
        runners.guard = self._guard

    def serve(self) -> None:
        with suppress(EOFError, BrokenPipeError):
            while True:
                self._serve_one(cast(Prepare, messages.receive(self._inbox)))
        os._exit(0)  # a thread that a tool left behind must not keep the worker alive

    def _serve_one(self, request: Prepare) -> None:
        try:
            work, home = self._prepare(request)
        except BaseException as error:
            self._send(Raised(_trace(error)))
            return
        self._send(messages.Ready())
        messages.receive(self._inbox)
        self._running = request
        answer = self._run(work, home)
        with self._lock:
            self._running = None
            self._send(answer)

    def _prepare(self, request: Prepare) -> tuple[Callable[[], Any], Namespace]:
        if request.function is not None:
            sys.path += [folder for folder in request.path if folder not in sys.path]
            sys.argv = request.argv
            self._functions[request.name] = unpack(request.function, {})
        function = self._functions[request.name]
        home = home_of(function)
        arguments = unpack(request.arguments, home)
        if facts := request.facts:
            arguments[facts.parameter] = _Context(facts, home, partial(self._report, request))
        return partial(function, **arguments), home

    def _run(self, work: Callable[[], Any], home: Namespace) -> object:
        try:
            value, error = work(), None
            if type(value) is CoroutineType:
                value, error = self._loop.run(capture(lambda: value, {}))
        except BaseException as raised:
            error = raised
        if isinstance(error, ToolError):
            hint = error.hint and str(error.hint)
            return ToolError(str(error.message), hint, error.retryable, error.retry_after)
        if error is not None:
            wait = faults.retry_after(error, time.time())
            return Raised(_trace(error), faults.is_transient(error), wait)
        try:
            return messages.Returned(pack(value, home))
        except Exception as unpicklable:
            return messages.Unsendable(_trace(unpicklable))

    def _report(self, request: Prepare, method: str, *arguments: object) -> None:
        with self._lock:
            if self._running is request:  # and not a thread left over from an earlier call
                self._send(Report(method, arguments))

    def _send(self, message: object) -> None:
        messages.send(self._outbox, message)

    def _guard(self, runner: Runner) -> Runner:
        return cast(Runner, _Guarded(runner, self._refuse_during_import))

    def _refuse_during_import(self) -> None:
        """A file that makes calls as it is imported would repeat them in every worker."""
        if self._running is None:
            self._send(Raised(f"The tool's file makes calls as it is imported. {GUARD_ADVICE}"))
            os._exit(1)  # the engine would catch an exception, and the script would go on

    def _drop_pipes(self) -> None:
        """A tool's forked child would hide this worker's death by holding them open."""
        self._running, self._lock = None, threading.RLock()
        self._inbox.raw.close()
        self._outbox.raw.close()


class _Guarded:
    """A runner with a check before each attempt."""

    def __init__(self, runner: Runner, check: Callable[[], None]) -> None:
        self._runner = runner
        self._check = check

    async def prepare(self, call: Call, arguments: Json) -> object:
        self._check()
        prepare = getattr(self._runner, "prepare", None)
        return await prepare(call, arguments) if prepare else call.origin.services.clock

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runner, name)


class _Context(Context):
    def __init__(self, facts: Facts, home: Namespace, report: Callable[..., None]) -> None:
        known = SimpleNamespace(**facts._asdict(), cost=0.0, current_run=lambda: None)
        known.origin = known
        super().__init__(cast(Call, known))
        self._packed_deps = facts.deps
        self._home = home
        self._report = report

    @cached_property
    def deps(self) -> Any:
        if isinstance(self._packed_deps, str):
            raise RuntimeError(f"ctx.deps cannot be sent to a worker: {self._packed_deps}")
        return unpack(self._packed_deps, self._home)

    @property
    def history(self) -> Sequence[Step]:
        raise RuntimeError("ctx.history is not available in a worker process.")

    def resource(self, name: str) -> Any:
        raise RuntimeError(
            f"The resource {name!r} stays in the engine's process. Open one in the tool's module."
        )

    def remember(
        self,
        name: str,
        value: Any,
        ttl: float | None = None,
        private: bool = False,
        priority: float = 0,
    ) -> None:
        settings = (checked_ttl(ttl), bool(private), float(priority))
        self._report("remember", entry_name(name), parse(encode(value)), *settings)

    def charge(self, cost: float) -> None:
        super().charge(cost)
        self._report("charge", float(cost))

    def confidence(self, level: float) -> None:
        super().confidence(level)
        self._report("confidence", float(level))

    def progress(
        self, message: str | None = None, done: float | None = None, total: float | None = None
    ) -> None:
        self._report("progress", message and str(message), done, total)


def _trace(error: BaseException) -> str:
    return "".join(traceback.format_exception(error))
