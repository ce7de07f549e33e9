"""A tool that the tests steer, and ways to watch the engines that share it."""

import asyncio

from tests.support import code, until
from toolrail import ToolError, tool
from toolrail.policies import Retry


class Service:
    """Answers with the number of its run. While `held`, each run waits for `release`."""

    def __init__(self, *policies, name="service", effect="read"):
        self.runs = self.running = self.most = 0
        self.down = self.held = False
        self._gates = []
        self.tool = tool(self._serve, name=name, effect=effect, policies=[Retry(1), *policies])

    async def _serve(self, n: int = 0) -> int:
        self.runs = run = self.runs + 1
        self.running += 1
        self.most = max(self.most, self.running)
        try:
            if self.held:
                self._gates.append(asyncio.Event())
                await self._gates[-1].wait()
            await asyncio.sleep(0)
        finally:
            self.running -= 1
        if self.down or n < 0:
            raise ToolError("The service is down.", retryable=True)
        return run

    async def begun(self, work):
        """The task of a call that is now held inside the tool. Later calls are not held."""
        before, self.held = self.runs, True
        task = asyncio.ensure_future(work)
        await until(lambda: self.runs > before)
        self.held = False
        return task

    def release(self):
        for gate in self._gates:
            gate.set()


async def codes_of(engines, count, name="service", arguments=None, caller=None):
    """The codes of `count` calls, one after another, on each engine in turn."""
    return [
        code(await engines[n % len(engines)].call(name, arguments, caller)) for n in range(count)
    ]


async def noticed(stream, kind):
    async with asyncio.timeout(30):
        async for event in stream:
            if getattr(event, "kind", None) == kind:
                break
    stream.close()
    return event.details


async def reconnected(*engines):
    await until(lambda: not any(engine._runtime.redis.is_down for engine in engines))
