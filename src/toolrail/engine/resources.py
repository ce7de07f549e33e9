"""Things that tools share, such as connection pools. They open and close with the engine.

An async pool belongs to the event loop that opened it, so each loop gets its own. One task
both opens and closes it, as libraries built on cancel scopes require.
"""

import asyncio
import contextvars
import inspect
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from typing import Any

from toolrail.core import faults
from toolrail.core.call import Call, Handler
from toolrail.core.clock import Clock
from toolrail.core.errors import DefinitionError
from toolrail.core.result import Result
from toolrail.core.tasks import Background, Signal

CLOSE_SECONDS = 10


class _Keeper:
    def __init__(self, name: str, make: Callable[[], Any]) -> None:
        self.value: Any = None
        self.error: Exception | None = None
        self.tried: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.closing = Signal()
        # In an empty context, so that it does not hold on to the first caller's variables.
        self.task = asyncio.create_task(self._keep(name, make), context=contextvars.Context())

    async def _keep(self, name: str, make: Callable[[], Any]) -> None:
        try:
            async with AsyncExitStack() as stack:
                self.value = await _open(make(), stack)
                self.tried.set_result(None)
                await self.closing.wait()
        except Exception as error:
            self.error = error
            faults.report(f"The resource {name!r} raised", error)
        finally:
            if not self.tried.done():
                self.tried.set_result(None)


async def _open(made: Any, stack: AsyncExitStack) -> Any:
    if inspect.iscoroutine(made):
        made = await made
    if hasattr(made, "__aenter__"):
        return await stack.enter_async_context(made)
    return stack.enter_context(made) if hasattr(made, "__enter__") else made


class Resources:
    def __init__(self, factories: Mapping[str, Callable[[], Any]], clock: Clock) -> None:
        for name, make in factories.items():
            if not callable(make) or hasattr(type(make), "__aenter__"):
                raise DefinitionError(
                    f"The resource {name!r} must be a function that opens it, such as "
                    "`lambda: Pool(url)`."
                )
        self.factories = dict(factories)
        self._clock = clock
        self._loops: dict[asyncio.AbstractEventLoop, dict[str, _Keeper]] = {}
        self._tasks = Background()

    async def open(self) -> None:
        """Open them all for this loop, and raise what the first that fails has raised."""
        for keeper in self._keepers().values():
            await asyncio.shield(keeper.tried)
            if keeper.error is not None:
                raise keeper.error

    async def lend(self, call: Call) -> None:
        """One that is down fails only the calls that ask for it."""
        keepers = self._keepers()
        for keeper in keepers.values():
            if not keeper.tried.done():
                await self._clock.wait(keeper.tried, call.tool.timeout)

        def look_up(name: str) -> Any:
            if name not in keepers:
                raise LookupError(f"There is no resource {name!r}, only {', '.join(keepers)}.")
            keeper = keepers[name]
            if keeper.task.done() or not keeper.tried.done():
                raise ConnectionError(f"The resource {name!r} is not open.") from keeper.error
            return keeper.value

        call.resources = look_up

    async def policy(self, call: Call, proceed: Handler) -> Result:
        await self.lend(call)
        return await proceed(call)

    async def aclose(self) -> None:
        for keepers in list(self._loops.values()):
            for keeper in keepers.values():
                keeper.closing.set()
        await self._tasks.drain(CLOSE_SECONDS)

    def _keepers(self) -> dict[str, _Keeper]:
        loop = asyncio.get_running_loop()
        if loop not in self._loops:
            for closed in [other for other in list(self._loops) if other.is_closed()]:
                self._loops.pop(closed, None)
        keepers = self._loops.setdefault(loop, {})
        for name, make in self.factories.items():
            if name not in keepers or keepers[name].task.done():
                keepers[name] = _Keeper(name, make)
                self._tasks.keep(keepers[name].task)
        return keepers
