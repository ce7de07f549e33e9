"""Time, behind one object so that tests can replace it."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, Protocol


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    """The real clock. `toolrail.testing.FakeClock` is the other one."""

    shares_timers = True
    """A timer may be left to fire although nothing waits for it any more."""
    now: Callable[[], float] = staticmethod(time.time)
    """Seconds since the epoch, for anything that is stored."""
    monotonic: Callable[[], float] = staticmethod(time.monotonic)
    """Seconds that never go back, for durations."""

    def call_later(self, delay: float, callback: Callable[..., object], *args: Any) -> Timer:
        """Call `callback` on the running loop after `delay` seconds."""
        return asyncio.get_running_loop().call_later(delay, callback, *args)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def wait(self, future: asyncio.Future[Any], seconds: float) -> bool:
        """Wait for `future`, but never cancel it. Returns whether it finished in time."""
        waiter: asyncio.Future[None] = future.get_loop().create_future()

        def wake(_: object = None) -> None:
            if not waiter.done():
                waiter.set_result(None)

        future.add_done_callback(wake)
        timer = self.call_later(seconds, wake)
        try:
            await waiter
        finally:
            timer.cancel()
            future.remove_done_callback(wake)
        return future.done()
