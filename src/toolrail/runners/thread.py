"""Runs a sync tool on a daemon thread.

asyncio's own pool is small and shared, and a stuck thread of it holds up process exit.
"""

import asyncio
import threading
from collections.abc import Callable
from functools import partial
from types import CoroutineType
from typing import Any

from toolrail.core import threads
from toolrail.core.call import Call
from toolrail.core.context import Context
from toolrail.core.loops import resolvers
from toolrail.core.result import Json
from toolrail.core.slots import Slots
from toolrail.core.tasks import CLEANUP_STEPS, pause, resolve, resolve_even_if_closed
from toolrail.runners.base import Job, Outcome
from toolrail.runners.task import capture


class ThreadRunner:
    def __init__(self, function: Callable[..., Any], context_name: str | None, limit: int) -> None:
        self.on_loop = False
        self.grace: float | None = None
        self._function = function
        self._context_name = context_name
        self._slots = Slots(limit)
        self.slots: Slots | None = self._slots

    def start(self, call: Call, arguments: Json) -> Job:
        if self._context_name:
            arguments = {**arguments, self._context_name: Context(call)}
        loop = asyncio.get_running_loop()
        job: Job = asyncio.Future(loop=loop)
        threads.submit(self._function, arguments, partial(self._end, call, job, resolvers[loop]))
        return job

    def _end(
        self, call: Call, job: Job, hand_over: Callable[[Job, Outcome], object], outcome: Outcome
    ) -> None:
        self._slots.release()
        if type(outcome[0]) is CoroutineType:
            job.get_loop().call_soon_threadsafe(_go_on, job, outcome[0])
        elif call.late and job.get_loop().is_closed():
            ending = _end_alone(job, outcome)  # not here: this thread may have its next call
            threading.Thread(target=asyncio.run, args=(ending,), daemon=True).start()
        else:
            hand_over(job, outcome)


async def _end_alone(job: Job, outcome: Outcome) -> None:
    """A write has outlived the loop that started it, and its result must still be recorded."""
    resolve_even_if_closed(job, outcome)
    for _ in range(CLEANUP_STEPS):
        await pause()
    if checks := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(checks)


def _go_on(job: Job, coroutine: Any) -> None:
    """A lambda or a sync decorator around an async function hands back a coroutine."""
    if job.done():
        coroutine.close()
        return
    task = asyncio.create_task(capture(lambda: coroutine, {}))
    task.add_done_callback(lambda _: task.cancelled() or resolve(job, task.result()))
    job.add_done_callback(lambda _: task.cancel())
