"""Counts in the InfluxDB line protocol."""

import math
import os
from collections.abc import Iterator, Mapping
from urllib.parse import parse_qs

from toolrail.core.errors import DefinitionError
from toolrail.observe.export import measures
from toolrail.observe.export.base import Exporter, Host, checked_seconds
from toolrail.observe.export.destinations import File, Url
from toolrail.observe.export.measures import Labels, Tallies
from toolrail.observe.export.periods import Periodic
from toolrail.observe.observer import Observer

# The protocol has no escape for a line break, nor one for a backslash that all versions share.
_ESCAPES = {code: f"%{code:02X}" for code in (*range(32), *b"\\%")} | {
    ord(character): f"\\{character}" for character in ",= "
}


class Influx(Exporter):
    """Writes what has been counted `every` so many seconds. Add the points up to get totals.

    Args:
        to: A write URL, such as `http://host:8086/write?db=NAME` or
            `http://host:8086/api/v2/write?org=ORG&bucket=NAME`, or a file.
        token: The API token, if the server wants one.
    """

    def __init__(
        self, to: str | os.PathLike[str], *, token: str | None = None, every: float = 10
    ) -> None:
        self._every = checked_seconds("Influx.every", every)
        is_url = isinstance(to, str) and "://" in to
        self._to = _write_url(str(to).strip(), token) if is_url else File(to)

    def start(self, observer: Observer, host: Host) -> None:
        _Points(self._to, self._every, observer, host)


def _write_url(url: str, token: str | None) -> Url:
    query = parse_qs(url.partition("?")[2])
    if not query.keys() & {"db", "bucket"}:
        raise DefinitionError(
            "Influx takes the whole write URL, such as http://host:8086/write?db=NAME or "
            "http://host:8086/api/v2/write?org=ORG&bucket=NAME."
        )
    if set(query.get("precision", ())) - {"n", "ns", "nanosecond"}:
        raise DefinitionError("Influx writes nanoseconds. Take precision out of its URL.")
    headers = {"content-type": "text/plain; charset=utf-8"}
    if token := (token or "").strip():
        if not (token.isascii() and token.isprintable()):
            raise DefinitionError("Influx's token holds a character that no header can carry.")
        headers["authorization"] = f"Token {token}"
    return Url(url, headers)


class _Points(Periodic):
    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._millisecond, self._nanoseconds = 0, int.from_bytes(os.urandom(4)) % 1_000_000

    def _report(self, tallies: Tallies, now: float) -> Iterator[bytes]:
        # A point replaces another of the same time, so each process has nanoseconds of its own.
        self._millisecond = max(int(now * 1000), self._millisecond + 1)
        at = self._millisecond * 1_000_000 + self._nanoseconds
        for name, labels, fields in _points(tallies, now):
            if line := _line(name, labels, fields, at):
                yield line


def _points(tallies: Tallies, now: float) -> Iterator[tuple[str, Labels, Mapping[str, float]]]:
    for count in measures.COUNTS:
        for labels, value in count.read(tallies):
            if value:
                yield count.name, labels, {"value": value}
    for labels, state in measures.breakers(tallies, now):
        yield measures.BREAKER, labels, {"value": state}
    for timing in measures.TIMINGS:
        for labels, tally in timing.read(tallies):
            if tally["count"]:
                p50, p95, p99 = (each or 0 for each in tally.percentiles(0.5, 0.95, 0.99))
                sums = {"count": tally["count"], "sum": tally["seconds"]}
                yield f"{timing.name}_seconds", labels, sums | {"p50": p50, "p95": p95, "p99": p99}
    for length, runs in measures.rounds(tallies):
        yield measures.ROUNDS, {"rounds": str(length)}, {"value": runs}


def _line(name: str, labels: Labels, fields: Mapping[str, float], at: int) -> bytes | None:
    """Every field is a float, since a series keeps the type that it first had."""
    tags = "".join(f",{k}={v.translate(_ESCAPES)}" for k, v in sorted(labels.items()) if v)
    values = ",".join(f"{k}={float(v)!r}" for k, v in fields.items() if math.isfinite(v))
    return f"toolrail_{name}{tags} {values} {at}\n".encode() if values else None
