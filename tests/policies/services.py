"""Scripted and simulated services, for the policies that keep tools up."""

import asyncio
import random
import selectors

from tests.support import code
from toolrail import Engine, ToolError, tool
from toolrail.core.clock import Clock
from toolrail.testing import FakeClock


def down(retry_after=None):
    return ToolError("The service is down.", retryable=True, retry_after=retry_after)


class Scripted:
    """An engine with the tool "service", whose attempts follow `steps`. The last step repeats.

    A step is a value, an exception, or a pair of the seconds to take and one of those.
    """

    def __init__(self, steps, *policies, effect="read", **options):
        self.steps = list(steps)
        self.starts = []
        self.clock = FakeClock()
        service = tool(self._serve, name="service", effect=effect, policies=policies, **options)
        self.engine = Engine([service], clock=self.clock)

    async def _serve(self, n: int = 0):
        self.starts.append(self.clock.elapsed)
        step = self.steps.pop(0) if len(self.steps) > 1 else self.steps[0]
        if isinstance(step, tuple):
            seconds, step = step
            await self.clock.sleep(seconds)
        if isinstance(step, Exception):
            raise step
        return step

    async def call(self, n=0, caller=None):
        return await self.clock.run(self.engine.call("service", {"n": n}, caller))

    async def start(self, n=0, caller=None):
        task = asyncio.ensure_future(self.engine.call("service", {"n": n}, caller))
        await self.clock.advance()
        return task


class _Skipping(selectors.SelectSelector):
    """Skips the time that its loop would wait. Far quicker than FakeClock over many calls."""

    elapsed = 0.0

    def select(self, timeout=None):
        self.elapsed += timeout
        return []


class Simulation:
    """A read tool under load. `behave(load)` gives (chance to fail, seconds if ok, if failed)."""

    def __init__(self, *policies):
        self._time = _Skipping()
        self._loop = asyncio.SelectorEventLoop(self._time)
        clock = Clock()
        clock.monotonic = self._loop.time = lambda: self._time.elapsed
        self._random = random.Random(1)
        self._load = 0
        self.engine = Engine(
            [tool(self._serve, name="service", effect="read", policies=policies)], clock=clock
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._loop.close()

    async def _serve(self):
        self.requests += 1
        self._load += 1
        self.loads.append(self._load)
        chance, *seconds = self._behave(self._load)
        failed = self._random.random() < chance
        self.errors += failed
        try:
            await asyncio.sleep(seconds[failed] * self._random.uniform(0.8, 1.2))
        finally:
            self._load -= 1
        if failed:
            raise down()

    def run(self, behave, calls, callers):
        """Returns the calls' codes. The other figures are for this run too."""
        self._behave, self.requests, self.errors, self.loads = behave, 0, 0, []
        remaining, codes, began = iter(range(calls)), [], self._time.elapsed

        async def caller():
            for _ in remaining:
                codes.append(code(await self.engine.call("service")))

        async def load():
            await asyncio.gather(*(caller() for _ in range(callers)))

        self._loop.run_until_complete(load())
        self.throughput = codes.count("ok") / (self._time.elapsed - began)
        return codes
