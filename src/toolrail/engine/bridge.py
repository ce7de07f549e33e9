"""The one background loop behind every sync wrapper."""

import asyncio
import atexit
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar
from weakref import WeakSet

from toolrail.core.tasks import CLEANUP_SECONDS, spawn

P = ParamSpec("P")
T = TypeVar("T")
Owner = TypeVar("Owner")


class Closable(Protocol):
    async def aclose(self) -> None: ...


class Bridge:
    _loop: asyncio.AbstractEventLoop | None

    def __init__(self) -> None:
        self._forget()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def run(self, coroutine: Coroutine[Any, Any, T], user: Closable) -> T:
        """Block until `coroutine` ends. `user` is closed at exit, which lets its writes finish."""
        loop = self._loop or self._start()
        if asyncio._get_running_loop() is loop:
            coroutine.close()
            raise RuntimeError("An async tool cannot use a sync wrapper. Await the async method.")
        self._users.add(user)
        ended: SimpleQueue[asyncio.Future[T]] = SimpleQueue()
        tasks: list[asyncio.Future[T]] = []

        def start() -> None:
            try:
                tasks.append(spawn(coroutine))
            except (SystemExit, KeyboardInterrupt) as error:  # from an eager task's first step
                tasks.append(loop.create_future())
                tasks[0].set_exception(error)
            tasks[0].add_done_callback(ended.put)

        try:
            loop.call_soon_threadsafe(start)  # which carries this thread's context variables over
            task = ended.get()
        except BaseException:  # KeyboardInterrupt
            loop.call_soon_threadsafe(lambda: tasks and tasks[0].cancel())
            with suppress(Empty):  # until it has left its write where closing will wait for it
                ended.get(timeout=2 * CLEANUP_SECONDS)
            raise
        return task.result()

    def _start(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                loop = asyncio.new_event_loop()
                threading.Thread(None, _keep, "toolrail-loop", (loop,), daemon=True).start()
                self._loop = loop
                # Only now, so that it runs before the exit hooks of the stores that it uses.
                atexit.register(self._drain)
            return self._loop

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._loop = None
        self._users: WeakSet[Closable] = WeakSet()

    def _drain(self) -> None:
        for user in list(self._users):
            self.run(user.aclose(), user)
        if self._loop is not None:  # as `asyncio.run` does, which closes a model's connections
            closing = asyncio.run_coroutine_threadsafe(self._loop.shutdown_asyncgens(), self._loop)
            with suppress(TimeoutError):
                closing.result(CLEANUP_SECONDS)


def _keep(loop: asyncio.AbstractEventLoop) -> None:
    """A task that raises one of these stops its loop, and every sync caller would wait for ever."""
    while True:
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


run_sync = Bridge().run


def sync_version(
    method: Callable[Concatenate[Owner, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Owner, P], T]:
    """The same method for code with no event loop. It works in a notebook too."""

    @functools.wraps(method)
    def wrapper(self: Owner, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run_sync(method(self, *args, **kwargs), self._runtime)  # type: ignore[attr-defined]

    return wrapper
