"""What a SQL back end provides: a way to commit jobs, under a name that lives until it closes."""

import asyncio
import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from toolrail.core.errors import DefinitionError, StoreError

WAIT_SECONDS = 5.0
"""How long a job waits for a database that is locked or down."""


class Busy(StoreError):
    """Somebody else has the lock. No job has started, so all can be tried again."""

    def __init__(self) -> None:
        super().__init__("The store is locked by another connection.")


class Unusable(StoreError, DefinitionError):
    """This database cannot serve as a store, and waiting will not help."""


class Job:
    """One piece of work, and how it went. A loop or a thread may be waiting for it."""

    __slots__ = (
        "args",
        "conversation",
        "deadline",
        "done",
        "ended",
        "error",
        "loop",
        "synced",
        "value",
        "waiter",
        "work",
    )
    waiter: asyncio.Future[None]

    def __init__(
        self,
        conversation: str,
        synced: bool,
        work: Callable[..., object],
        args: tuple[Any, ...] = (),
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        self.conversation = conversation
        self.synced = synced
        self.work = work
        self.args = args
        self.loop = loop
        self.deadline = time.monotonic() + WAIT_SECONDS  # real time, as the database's locks use
        self.ended = False
        self.done: threading.Event | None = None
        self.value: Any = None
        self.error: BaseException | None = None


class Database(ABC):
    """Making one does no I/O. It connects at the first commit, and again after any failure."""

    threads: ClassVar[int]
    """With one thread all jobs share a lane. With more, each conversation has its own."""
    group_size: ClassVar[int]
    """How many jobs of a lane may share a commit."""

    def __init__(self) -> None:
        self.holder = os.urandom(8).hex()

    @abstractmethod
    def prepare(self) -> None:
        """Check and migrate the database if it answers quickly, and keep nothing open.

        Raises:
            Unusable: Any other failure is left for the first commit to meet.
        """

    @abstractmethod
    def commit(self, jobs: list[Job]) -> None:
        """Do the jobs, and leave a value or an error in each.

        Raises:
            Busy: No job has started.
            StoreError: All of them failed.
        """

    @abstractmethod
    def tend(self) -> None:
        """Called every few seconds while there is no work. It never raises."""

    @abstractmethod
    def close(self) -> None:
        """Let go of everything. The holder is dead from here on."""
