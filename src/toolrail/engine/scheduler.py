"""Runs a turn's calls so that the outcome is that of running them one by one.

Reads overlap. A write waits for all before it and holds all after it.
"""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from toolrail.core.call import Call
from toolrail.core.events import Done
from toolrail.core.result import Result
from toolrail.core.tasks import pause, spawn, stop
from toolrail.engine import eager
from toolrail.engine.catalog import NoRoute
from toolrail.engine.route import Route

Step = tuple[Route | NoRoute, Call]

Gate = Callable[[Step, Sequence[Result]], Result | None]
"""Given the results that a step had to wait for, it may answer in place of running the step."""


class Scheduler:
    def __init__(self) -> None:
        self._running: dict[Call, asyncio.Task[Result]] = {}
        self._dropped: list[asyncio.Task[Result]] = []

    def start_early(self, step: Step) -> None:
        """Start a read whose turn is still arriving."""
        route, call = step
        self._running[call] = spawn(route.run(call))

    def drop(self, call: Call) -> None:
        """Forget an early start, because its call has changed."""
        task = self._running.pop(call, None)
        if task is not None:
            call.notice("dropped")
            task.cancel()
            self._dropped.append(task)

    async def run(self, steps: Sequence[Step], gate: Gate | None) -> list[Result]:
        results: list[Result] = []
        reads: list[Step] = []
        for step in steps:
            route, call = step
            if not route.ordered:
                reads.append(step)
                continue
            if reads:
                await self._overlap(reads, gate, results)
                reads = []
            results.append(self._stopped(step, gate, results) or await route.run(call))
        if reads:
            await self._overlap(reads, gate, results)
        if self._dropped:
            await self.cancel()
        return results

    async def cancel(self) -> None:
        await stop([*self._running.values(), *self._dropped])

    def _stopped(self, step: Step, gate: Gate | None, earlier: list[Result]) -> Result | None:
        answer = gate(step, earlier) if gate else None
        if answer is not None:
            self.drop(step[1])
            step[1].emit(Done, answer)
        return answer

    async def _overlap(self, steps: list[Step], gate: Gate | None, earlier: list[Result]) -> None:
        """Run reads together, and add their results to `earlier`."""
        running = self._running
        results: dict[Call, Result] = {}
        paused: list[tuple[Call, Coroutine[Any, Any, Result]]] = []
        try:
            for step in steps:
                route, call = step
                if gate and (answer := self._stopped(step, gate, earlier)):
                    results[call] = answer
                elif call in running:
                    continue
                elif not route.steppable:
                    running[call] = spawn(route.run(call))
                else:
                    coroutine = route.run(call)
                    try:
                        awaited = coroutine.send(None)
                    except StopIteration as end:
                        results[call] = end.value
                        continue
                    if awaited is None:
                        paused.append((call, coroutine))
                    else:
                        running[call] = eager.in_task(coroutine, awaited)
            if paused:
                await pause()  # once for all, in which the tools that never wait come to an end
                paused.reverse()
            while paused:
                call, coroutine = paused.pop()
                try:
                    running[call] = eager.in_task(coroutine, coroutine.send(None))
                except StopIteration as end:
                    results[call] = end.value
        finally:
            for call, coroutine in paused:  # only if cancelled, so that `cancel` reaches them
                running[call] = eager.in_task(coroutine, None)
        for _, call in steps:
            earlier.append(results.get(call) or await running[call])
