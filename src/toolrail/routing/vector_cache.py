"""Tools' vectors on disk, by model and text, so that only a changed tool is embedded again."""

import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from toolrail.core.faults import log

MOST_VECTORS = 100_000


class VectorCache:
    def __init__(self, path: Path, model: str) -> None:
        self._path = path
        self._model = model
        self._usable = True

    def fetch(self, texts: list[str], make: Callable[[str], bytes]) -> list[bytes]:
        keys = [hashlib.sha256(f"{self._model}\n{text}".encode()).digest() for text in texts]
        stored = self._run("SELECT * FROM vectors WHERE key = ?", [(key,) for key in keys])
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in stored}
        made = {key: make(text) for key, text in missing.items()}
        if made:
            self._run("INSERT OR IGNORE INTO vectors VALUES (?, ?)", list(made.items()))
            oldest = "SELECT max(rowid) - ? FROM vectors"
            self._run(f"DELETE FROM vectors WHERE rowid <= ({oldest})", [(MOST_VECTORS,)])
        return [stored.get(key) or made[key] for key in keys]

    def _run(self, statement: str, rows: Sequence[Sequence[object]]) -> dict[bytes, bytes]:
        """A cache that cannot be used costs time, and nothing else."""
        if self._usable:
            try:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with closing(sqlite3.connect(self._path)) as db, db:
                    db.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector)")
                    return dict(found for row in rows for found in db.execute(statement, row))
            except (OSError, sqlite3.Error) as error:
                self._usable = False
                log.warning("Tools' vectors cannot be kept in %s: %s.", self._path, error)
        return {}
