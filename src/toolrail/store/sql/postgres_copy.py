"""Copies a SQLite store into PostgreSQL: all of it, verified, or none."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from hashlib import blake2b
from pathlib import Path
from typing import Any

import psycopg

from toolrail.core.errors import StoreError
from toolrail.store.sql import migrations, postgres, sidecar, sqlite
from toolrail.store.sql.database import WAIT_SECONDS
from toolrail.store.sql.postgres_connection import connect, parse, translate

_VERSIONS = "toolrail_migrations"


def copy_store(path: str, url: str) -> dict[str, int]:
    """Returns the rows of each table. The source is left as it was.

    Raises:
        DefinitionError: The URL is bad, or a store has a newer format.
        StoreError: Nothing was copied, unless the connection was lost during the commit.
    """
    parameters = parse(url)
    if not Path(path).is_file():
        raise StoreError(f"There is no store at {path}.")
    try:
        with closing(sidecar.connect(path, "rw", WAIT_SECONDS)) as source:
            tables = _freeze(source, path)
            with closing(connect(parameters)) as target:
                return _copy(source, tables, postgres.PostgresTransaction(target, ""))
    except sqlite3.Error as error:
        raise StoreError(f"Cannot read {path}: {error}.") from error
    except psycopg.Error as error:
        raise translate(error) from error


def _freeze(source: sqlite3.Connection, path: str) -> list[str]:
    """Keep writers out, and update the format in a transaction that is never committed."""
    holders = sidecar.Sidecars(path, "")
    tx = sqlite.SqliteTransaction(source, holders)
    tx.query("BEGIN IMMEDIATE")
    if _VERSIONS not in tx.tables():
        raise StoreError(f"{path} is not a toolrail store.")
    prefix = f"{Path(path).name}-holder-"
    names = (file.name for file in Path(path).parent.iterdir())
    if any(holders.is_alive(n.removeprefix(prefix)) for n in names if n.startswith(prefix)):
        raise StoreError(
            f"An engine is using {path}, and what it wrote next would be lost. Stop it first."
        )
    migrations.migrate(tx, tx.tables())
    found = tx.query(
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'toolrail_*' ORDER BY 1"
    )
    return [name for (name,) in found if name != _VERSIONS]


def _copy(
    source: sqlite3.Connection, tables: list[str], tx: postgres.PostgresTransaction
) -> dict[str, int]:
    tx.query("SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0")
    tx.query(f"SET lock_timeout = '{WAIT_SECONDS:g}s'; SET synchronous_commit = on")
    tx.begin_migrated()
    tx.query(f"LOCK TABLE {', '.join(map(_quoted, tables))} IN EXCLUSIVE MODE")
    for table in tables:
        if tx.query(f"SELECT 1 FROM {_quoted(table)} LIMIT 1"):
            raise StoreError(f"The target is not empty: {table} has rows. Give it a new database.")
    counts = {table: _copy_table(source, table, tx.connection.cursor()) for table in tables}
    tx.query("COMMIT")
    return counts


def _copy_table(source: sqlite3.Connection, table: str, cursor: psycopg.Cursor[Any]) -> int:
    everything = f"SELECT * FROM {_quoted(table)}"
    rows = source.execute(everything)
    columns = ", ".join(_quoted(name) for name, *_ in rows.description)
    with cursor.copy(f"COPY {_quoted(table)} ({columns}) FROM STDIN") as stream:
        for row in rows:
            stream.write_row(row)
    original = _summary(source.execute(everything))
    if _summary(cursor.stream(f"SELECT {columns} FROM {_quoted(table)}")) != original:
        raise StoreError(f"The copy of {table} differs from the original, so nothing was kept.")
    return original[0]


def _summary(rows: Iterable[Sequence[Any]]) -> tuple[int, int]:
    """The count of the rows, and a checksum that does not depend on their order."""
    count = checksum = 0
    for row in rows:
        count += 1
        checksum += int.from_bytes(blake2b(ascii(tuple(row)).encode(), digest_size=16).digest())
    return count, checksum


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
