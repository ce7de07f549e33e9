"""Who holds a SQLite store: each holder keeps an empty file beside it locked.

The system drops a lock the moment its process dies, and SQLite's own locking works everywhere.
Make, probe and sweep sidecars only under the store's write lock, or a new one that is not yet
locked would pass for dead.
"""

import os
import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

PRIVATE = 0o600
HOLDER = re.compile("[0-9a-f]{16}")


def connect(path: str, mode: str, timeout: float = 0) -> sqlite3.Connection:
    uri = f"{Path(path).as_uri()}?mode={mode}"
    return sqlite3.connect(
        uri, timeout=timeout, isolation_level=None, check_same_thread=False, uri=True
    )


def create(path: str) -> None:
    """Never opens a file that exists: closing it would drop every lock this process has on it."""
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, PRIVATE))


def is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


class Sidecars:
    def __init__(self, database: str, holder: str) -> None:
        self._prefix = f"{database}-holder-"
        self._holder = holder
        self._held: sqlite3.Connection | None = None

    def hold(self) -> None:
        if self._held:
            return
        self._sweep()
        create(self._prefix + self._holder)
        connection = connect(self._prefix + self._holder, "rw")
        try:
            connection.execute("PRAGMA journal_mode = MEMORY")
            connection.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error:
            connection.close()
            raise
        self._held = connection

    def is_alive(self, holder: str) -> bool:
        if holder == self._holder:
            return True
        if not HOLDER.fullmatch(holder):
            return False
        path = self._prefix + holder
        try:
            with closing(connect(path, "ro")) as probe:
                probe.execute("PRAGMA schema_version")
        except sqlite3.Error as error:
            if is_busy(error):
                return True
            if os.path.exists(path):
                raise
        return False

    def release(self) -> None:
        if self._held:
            self.forget()
            self._remove(self._holder)

    def forget(self) -> None:
        """In a forked child this leaves the parent's lock alone, as locks are not inherited."""
        if self._held:
            self._held.close()
            self._held = None

    def _sweep(self) -> None:
        folder, prefix = os.path.split(self._prefix)
        for name in os.listdir(folder):
            holder = name.removeprefix(prefix)
            with suppress(sqlite3.Error):  # not ours to read, so not ours to remove
                if holder != name and HOLDER.fullmatch(holder) and not self.is_alive(holder):
                    self._remove(holder)

    def _remove(self, holder: str) -> None:
        with suppress(OSError):  # a later sweep gets it
            os.unlink(self._prefix + holder)
