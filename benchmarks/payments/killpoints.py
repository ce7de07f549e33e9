"""Numbers the steps of a process by wrapping the store from outside, and dies at one of them."""

import itertools
import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Any

from toolrail.store.sql.database import Database
from toolrail.store.sql.transaction import SqlTransaction
from toolrail.store.sql.writer import PRUNING

from .children import Report


class KillPoints:
    """Make one in a forked child only, as it changes the store's classes for good."""

    def __init__(self, report: Report, fatal: int | None) -> None:
        self._report = report
        self._fatal = fatal
        self._numbers = itertools.count()
        self._current = threading.local()
        for database in Database.__subclasses__():
            _wrap(database, "commit", self._commit)
        _wrap(SqlTransaction, "do", self._do)
        _wrap(SqlTransaction, "put", self._put)

    def reach(self, name: str) -> None:
        self._report("point", [name, time.perf_counter()])
        if next(self._numbers) == self._fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    def _commit(self, commit: Callable[..., None], database: Database, jobs: list[Any]) -> None:
        names = [_name(job) for job in jobs if job.conversation != PRUNING]
        for name in names:
            self.reach(f"{name}: before")
        commit(database, jobs)
        for name in names:
            self.reach(f"{name}: committed")

    def _do(self, do: Callable[..., bool], tx: SqlTransaction, job: Any) -> bool:
        if job.conversation == PRUNING:
            return do(tx, job)
        name = self._current.name = _name(job)
        self.reach(f"{name}: begun")
        succeeded = do(tx, job)
        self.reach(f"{name}: about to commit")
        return succeeded

    def _put(self, put: Callable[..., None], tx: SqlTransaction, record: Any) -> None:
        put(tx, record)
        self.reach(f"{self._current.name}: wrote to {record.TABLE}")


def _name(job: Any) -> str:
    return job.work.__name__.strip("_")


def _wrap(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)
    setattr(owner, name, lambda *args: wrapper(original, *args))
