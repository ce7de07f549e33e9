"""The `Transaction` that work gets from either database."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar

from toolrail.core.errors import StoreError
from toolrail.store.records import Record
from toolrail.store.sql.database import Job
from toolrail.store.sql.rows import TABLES, key

R = TypeVar("R", bound=Record)

PRUNE_BATCH = 500


class SqlTransaction(ABC):
    SKIP_LOCKED: ClassVar[str] = ""

    def __init__(self) -> None:
        self.wrote = False
        """The current job has put a record."""
        self.fault: StoreError | None = None
        """The database failed the current job, which must not commit even if it carries on."""

    @abstractmethod
    def query(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Run a statement with `?` placeholders. Sets and raises `fault` if the database fails."""

    @abstractmethod
    def lock(self, name: str) -> None: ...

    @abstractmethod
    def is_alive(self, holder: str) -> bool: ...

    def is_stalled(self, holder: str) -> bool:
        return False

    def change(self, statement: str, parameters: Sequence[Any]) -> list[Any]:
        """Like `query`, for a job's statement that writes."""
        return self.query(statement, parameters)

    def get(self, kind: type[R], id: str) -> R | None:
        table = TABLES[kind]
        rows = self.query(table.select["id"], (key(id),))
        return table.record(rows[0][0]) if rows else None

    def find(self, kind: type[R], index: str, value: str) -> list[R]:
        table = TABLES[kind]
        return [table.record(text) for (text,) in self.query(table.select[index], (key(value),))]

    def put(self, record: Record) -> None:
        table = TABLES[type(record)]
        self.change(table.upsert, table.row(record))
        self.wrote = True

    def delete(self, kind: type[Record], id: str) -> None:
        self.change(TABLES[kind].delete, (key(id),))

    def do(self, job: Job) -> bool:
        """Call the job's work. Returns False if its changes must be rolled back."""
        self.wrote = False
        try:
            job.value = job.work(self, *job.args)
        except BaseException as error:
            job.error = error
        job.error, self.fault = self.fault or job.error, None
        return job.error is None

    def force_sync(self) -> None:
        """Neither database syncs a commit that wrote nothing, yet earlier work must reach disk."""
        self.query("INSERT INTO toolrail_migrations VALUES (0)")
        self.query("DELETE FROM toolrail_migrations WHERE version = 0")

    def prune(self, now: float) -> bool:
        """Drop a batch of each table's expired records. Returns whether there may be more."""
        more = False
        for table in TABLES.values():
            expired = f"SELECT id FROM {table.name} WHERE expires_at <= ? LIMIT {PRUNE_BATCH}"
            if found := len(self.query(expired, (now,))):
                batch = f"{expired} {self.SKIP_LOCKED}"
                self.change(f"DELETE FROM {table.name} WHERE id IN ({batch})", (now,))
                more |= found == PRUNE_BATCH
        return more
