"""Runs a turn's calls so that the outcome is that of running them one by one.

Reads overlap. A write waits for all before it and holds all after it.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple

from toolrail.core.call import Call
from toolrail.core.events import Done
from toolrail.core.result import Result
from toolrail.core.tasks import spawn, stop
from toolrail.engine.catalog import NoRoute
from toolrail.engine.route import Route


class Step(NamedTuple):
    route: Route | NoRoute
    call: Call


Gate = Callable[[Step, Sequence[Result]], Result | None]
"""Given the results that a step had to wait for, it may answer in place of running the step."""


class Scheduler:
    def __init__(self) -> None:
        self._running: dict[Call, asyncio.Task[Result]] = {}
        self._dropped: list[asyncio.Task[Result]] = []

    def start_early(self, step: Step) -> None:
        """Start a read whose turn is still arriving."""
        self._running[step.call] = spawn(step.route.run(step.call))

    def drop(self, step: Step) -> None:
        """Forget an early start, because its call has changed."""
        task = self._running.pop(step.call, None)
        if task is not None:
            step.call.notice("dropped")
            task.cancel()
            self._dropped.append(task)

    async def run(self, steps: Sequence[Step], gate: Gate) -> list[Result]:
        results: list[Result] = []
        reads: list[asyncio.Task[Result] | Result] = []
        running = self._running
        for step in steps:
            route, call = step
            if route.ordered and reads:
                results += [read if isinstance(read, Result) else await read for read in reads]
                reads.clear()
            if (answer := gate(step, results)) is not None:
                self.drop(step)
                call.emit(Done, answer)
                (results if route.ordered else reads).append(answer)
            elif call in running:
                reads.append(running[call])
            elif route.ordered or len(steps) == 1:
                results.append(await route.run(call))
            else:
                task = running[call] = spawn(route.run(call))
                reads.append(task)
        for read in reads:
            results.append(read if isinstance(read, Result) else await read)
        if self._dropped:
            await self.cancel()
        return results

    async def cancel(self) -> None:
        await stop([*self._running.values(), *self._dropped])
