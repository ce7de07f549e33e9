"""Records, work and other processes for the tests of the back ends."""

import asyncio
import sqlite3
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, closing, contextmanager
from pathlib import Path
from textwrap import dedent
from typing import Any

from toolrail.core.clock import Clock
from toolrail.store import open_store
from toolrail.store.base import Store, Transaction
from toolrail.store.records import TurnRecord

PRELUDE = """
import asyncio, os, sys
from tests.store.backends import *
url = sys.argv[1]
"""


def turn(id: str, session: str = "s", expires_at: float | None = None, **more: Any) -> TurnRecord:
    fields = {"dialect": "text", "number": 0, "steps": []} | more
    return TurnRecord(id, "c", 1.5, expires_at, session=session, **fields)


def put(tx: Transaction, *records: Any) -> None:
    for record in records:
        tx.put(record)


def count_up(tx: Transaction) -> int:
    counter = tx.get(TurnRecord, "counter") or turn("counter")
    counter.number += 1
    tx.put(counter)
    return counter.number


async def ids(store: Store, session: str = "s") -> list[str]:
    found = await store.run("c", False, lambda tx: tx.find(TurnRecord, "session", session))
    return sorted(record.id for record in found)


async def is_alive(store: Store, holder: str) -> bool:
    return await store.run("probe", False, lambda tx: tx.is_alive(holder))


def opened(url: str | None, clock: Clock | None = None) -> aclosing[Store]:
    return aclosing(open_store(url, clock or Clock()))


@asynccontextmanager
async def stuck(store: Store, conversation: str = "c") -> AsyncIterator[asyncio.Task[Any]]:
    """Work that has begun, and that ends with the block."""
    begun, release = threading.Event(), threading.Event()

    def work(tx: Transaction) -> None:
        tx.put(turn("stuck", session="elsewhere"))
        begun.set()
        release.wait(30)

    task = asyncio.create_task(store.run(conversation, False, work))
    try:
        assert await asyncio.to_thread(begun.wait, 10)
        yield task
    finally:
        release.set()
        await asyncio.wait([task])


def file_of(url: str) -> Path:
    return Path(url.removeprefix("sqlite:///"))


def connect(url: str) -> closing[Any]:
    """A connection of the database's own driver."""
    if url.startswith("sqlite"):
        return closing(sqlite3.connect(file_of(url), isolation_level=None))
    import psycopg

    return closing(psycopg.connect(url, autocommit=True))


@contextmanager
def process(url: str, script: str) -> Iterator[subprocess.Popen[str]]:
    """Another Python, with this module's names and `url`."""
    with subprocess.Popen(
        [sys.executable, "-W", "error::ResourceWarning", "-c", PRELUDE + dedent(script), url],
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as child:
        try:
            yield child
        finally:
            child.kill()


def output(child: subprocess.Popen[str]) -> str:
    out, errors = child.communicate(timeout=25)
    assert (child.returncode, errors) == (0, "")
    return out
