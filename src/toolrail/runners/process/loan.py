"""One call's use of a worker. Whatever blocks is done on a thread."""

import asyncio
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, cast

from toolrail.core import faults, threads
from toolrail.core.call import Call
from toolrail.core.context import Context
from toolrail.core.errors import ToolError
from toolrail.core.result import Json
from toolrail.core.tasks import resolve
from toolrail.runners.base import Interrupted, Job, Outcome
from toolrail.runners.process import messages
from toolrail.runners.process.pickling import Namespace, pack, unpack
from toolrail.runners.process.pool import Pool
from toolrail.runners.process.preemption import Watched
from toolrail.runners.process.stopwatch import Stopwatch
from toolrail.runners.process.worker import Worker


class PackedTool(NamedTuple):
    function: bytes
    home: Namespace
    context_name: str | None


class WorkerError(Exception):
    """Stands for an exception in a worker. Its text is the traceback."""


class TransientWorkerError(WorkerError, ConnectionError):
    def __init__(self, traceback: str, retry_after: float | None) -> None:
        super().__init__(traceback)
        self.headers = {} if retry_after is None else {"Retry-After": f"{retry_after:f}"}


class Loan:
    """Holds one of the pool's slots from when it is made until `end`."""

    def __init__(self, pool: Pool, tool: PackedTool, call: Call) -> None:
        self.watch = Stopwatch(call.origin.services.clock)
        self._pool = pool
        self._tool = tool
        self._call = call
        self._job: Job = asyncio.get_running_loop().create_future()
        self._lock = threading.Lock()
        self._worker: Worker | None = None
        self._ended = False

    def prepare(self, arguments: Json) -> Job:
        """Get a worker to the point where only the tool is left to run."""
        ready: Job = self._job.get_loop().create_future()
        _on_thread(partial(self._prepare, arguments), partial(resolve, ready))
        return ready

    def start(self) -> Job:
        job, worker = self._job, self._worker
        assert worker is not None  # `prepare` has succeeded
        job.add_done_callback(lambda _: self.end(kill=True))
        self._pool.preemption.add(Watched(self._call, job, worker, self.watch))
        _on_thread(partial(self._run, worker), self._finish)
        return job

    def end(self, kill: bool) -> None:
        with self._lock:
            if self._ended:
                return
            self._ended, worker = True, self._worker
        if worker and kill:
            worker.kill()
        self._pool.preemption.remove(self._job)
        if worker:
            self._pool.give_back(worker)
        self._pool.release()

    def _prepare(self, arguments: Json) -> Outcome:
        name = self._call.tool.name
        packed, facts = pack(arguments, self._tool.home), self._facts()
        while worker := self._take_worker():
            function = None if name in worker.loaded else self._tool.function
            try:
                worker.send(messages.Prepare(name, function, packed, facts, sys.path, sys.argv))
                reply = worker.receive()
            except Interrupted:
                if not worker.loaded:
                    raise
                continue  # it died while idle, which is no fault of this call
            if isinstance(reply, messages.Raised):
                raise WorkerError(reply.traceback)
            worker.loaded.add(name)
            break
        return None, None

    def _take_worker(self) -> Worker | None:
        if self._ended:
            return None
        worker = self._pool.take()
        with self._lock:
            spare: Worker | None = worker
            if not self._ended:
                spare, self._worker = self._worker, worker
        if spare:
            self._pool.give_back(spare)
        return None if spare is worker else worker

    def _facts(self) -> messages.Facts | None:
        if self._tool.context_name is None:
            return None
        ctx = Context(self._call)
        deps: bytes | str
        try:
            deps = pack(ctx.deps, self._tool.home)
        except Exception as error:  # a fault only if the tool asks for them
            deps = str(error)
        known = ctx.caller, ctx.session_id, ctx.idempotency_key, ctx.transaction_id
        return messages.Facts(self._tool.context_name, *known, deps)

    def _run(self, worker: Worker) -> Outcome:
        try:
            worker.send(messages.Go())
        except Interrupted:
            return None, ToolError("Its worker was lost before it could start.", retryable=True)
        while isinstance(message := worker.receive(), messages.Report):
            getattr(Context(self._call), message.method)(*message.arguments)
        self.end(kill=False)
        match message:
            case messages.Raised(traceback, transient=True, retry_after=wait):
                return None, TransientWorkerError(traceback, wait)
            case messages.Raised(traceback):
                return None, WorkerError(traceback)
            case ToolError():
                return None, message
            case messages.Unsendable(traceback):
                return self._unusable(WorkerError(traceback))
        try:
            return unpack(cast(messages.Returned, message).value, self._tool.home), None
        except Exception as error:
            return self._unusable(error)

    def _unusable(self, error: Exception) -> Outcome:
        faults.report(f"The result of {self._call.tool.name} cannot leave its worker", error)
        return UnpicklableResult(), None

    def _finish(self, outcome: Outcome) -> None:
        self.end(kill=True)  # unless the worker has answered, and so is given back already
        resolve(self._job, outcome)


class UnpicklableResult:
    """JSON cannot hold this, so the call ends as `invalid_result`: it ran, but gave no value."""


def _on_thread(work: Callable[[], Outcome], then: Callable[[Outcome], object]) -> None:
    """`work` gives an outcome of its own, unless it raises."""
    threads.submit(work, {}, lambda ended: then(ended[0] or ended))
