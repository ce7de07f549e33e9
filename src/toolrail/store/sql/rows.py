"""Records as rows, and the statements that both databases share."""

import hashlib
import json
from dataclasses import fields
from operator import attrgetter
from typing import Any

from jiter import from_json
from pydantic_core import to_json

from toolrail.core.errors import StoreError
from toolrail.store.records import KINDS, Record

LONGEST_PLAIN_KEY = 256


def key(text: str) -> str:
    """Any text as a value that both databases can index. Its record keeps the original."""
    if len(text) <= LONGEST_PLAIN_KEY and text.isascii() and "\0" not in text and text[:1] != "#":
        return text
    return "#" + hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


class Table:
    def __init__(self, kind: type[Record]) -> None:
        self._kind = kind
        self._fields = [field.name for field in fields(kind)]
        self._values = attrgetter(*self._fields)
        self.name = name = f"toolrail_{kind.TABLE}"
        changing = [f'"{column}"' for column in ("expires_at", "record", *kind.INDEXES)]
        self.select = {
            column: f'SELECT record FROM {name} WHERE "{column}" = ?'
            for column in ("id", *kind.INDEXES)
        }
        self.upsert = (
            f"INSERT INTO {name} (id, {', '.join(changing)}) VALUES (?{', ?' * len(changing)}) "
            f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{c} = excluded.{c}' for c in changing)}"
        )
        self.delete = f"DELETE FROM {name} WHERE id = ?"

    def row(self, record: Record) -> list[Any]:
        """The parameters of `upsert`."""
        data = dict(zip(self._fields, self._values(record), strict=False))
        try:
            text = to_json(data, ensure_ascii=True).decode()
        except ValueError:  # a lone surrogate or deep nesting, which only the slower codec takes
            text = json.dumps(data)
        row = [key(record.id), record.expires_at, text]
        for index in record.INDEXES:
            value = data[index]
            row.append(None if value is None else key(value))
        return row

    def record(self, text: str) -> Any:
        try:
            return self._kind(**from_json(text.encode(), cache_mode="keys"))
        except (ValueError, TypeError):  # as in `row`, or a later release has added a field
            return self._record_leniently(text)

    def _record_leniently(self, text: str) -> Record:
        try:
            data = json.loads(text)
            return self._kind(**{name: data[name] for name in self._fields if name in data})
        except (ValueError, TypeError) as error:
            raise StoreError(f"A record in {self.name} is damaged.") from error


TABLES = {kind: Table(kind) for kind in KINDS}
