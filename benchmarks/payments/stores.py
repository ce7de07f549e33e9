"""The durable stores that a run is made against."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path


@contextmanager
def durable_stores(given: str | None = None) -> Iterator[dict[str, str]]:
    """URLs by name: the one given, else a throwaway SQLite file and PostgreSQL server."""
    if given:
        yield {given.partition(":")[0]: given}
        return
    sys.path.insert(0, str(Path(__file__).parents[2]))
    from tests.postgres import PostgresServer, why_unavailable

    with ExitStack() as stack:
        urls = {
            "sqlite": f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/store.db"
        }
        if reason := why_unavailable():
            print(f"Leaving PostgreSQL out: {reason}", file=sys.stderr)
        else:
            urls["postgresql"] = stack.enter_context(PostgresServer()).fresh_url()
        yield urls


@contextmanager
def mourner(url: str) -> Iterator[Callable[[], None]]:
    """Gives a function that returns once the store knows that killed processes are dead."""
    if url.startswith("sqlite"):
        yield lambda: None
        return
    import psycopg

    locks = (
        "SELECT 1 FROM pg_locks JOIN pg_database ON database = oid "
        "WHERE locktype = 'advisory' AND datname = current_database()"
    )
    with psycopg.connect(url, autocommit=True) as connection:

        def wait() -> None:
            deadline = time.monotonic() + 30
            while connection.execute(locks).fetchone():
                if time.monotonic() > deadline:
                    raise TimeoutError("Another process is using the store.")

        yield wait
