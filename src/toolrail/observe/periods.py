"""Reads the tallies of a period from the fewest rows: whole days, then hours, then minutes."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from toolrail.observe import tables
from toolrail.observe.tables import DAY, FRESH, HOUR, MINUTE, MINUTES_KEPT
from toolrail.observe.tally import Key, Tally
from toolrail.store.sql.reading import Query
from toolrail.store.sql.rows import key as indexable

BY_THE_MINUTE = 6 * HOUR
"""A longer period is widened to whole hours."""
MOST_POINTS = 120
_STEPS = (MINUTE, 5 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY)
_FOR_EVER = 2**22 * DAY


class Period(NamedTuple):
    since: int
    until: int
    grain: int

    @classmethod
    def of(cls, since: float | None, until: float | None, now: float) -> "Period":
        since = min(max(since or 0, 0), _FOR_EVER)
        end = now if until is None else min(max(until, 0), _FOR_EVER)
        by_minute = end - since <= BY_THE_MINUTE + MINUTE and since > now - MINUTES_KEPT
        grain = MINUTE if by_minute else HOUR
        last = _FOR_EVER if until is None else math.ceil(end / grain) * grain
        return cls(int(since // grain) * grain, last, grain)


def totals(
    query: Query, period: Period, tool: str | None = None, spread: bool = False
) -> defaultdict[Key, Tally]:
    tallies: defaultdict[Key, Tally] = defaultdict(Tally)
    columns = "tally, spread" if spread else "tally"
    for row in _rows(query, columns, period, DAY, tool):
        tables.add_row(tallies, *row)
    return tallies


def over_time(
    query: Query, period: Period, now: float, tool: str, version: str | None
) -> tuple[int, list[tuple[int, Tally]]]:
    """Seconds a point, and each point with its start. With no `version`, all are added up."""
    since, end = period.since, min(period.until, int(now) + 1)
    if not since:
        first = "SELECT start FROM toolrail_tallies WHERE tool = ? AND span = ? ORDER BY 1 LIMIT 1"
        firsts = [at for span in (FRESH, HOUR) for (at,) in query(first, (indexable(tool), span))]
        period = Period.of(min([*firsts, end - HOUR]), end, now)
        since = period.since
    end = max(since, end)
    since = max(since, end - MOST_POINTS * _STEPS[-1])
    step = next(s for s in _STEPS if s >= period.grain and end - since <= s * MOST_POINTS)
    points = {start: Tally() for start in range(since - since % step, end, step)}
    for start, text in _rows(query, "start, tally", period, step, tool):
        _, its_version, packed = tables.load(text)
        point = points.get(start - start % step)
        if point is not None and version in (None, its_version):
            point.add_packed(packed)
    return step, list(points.items())


def _rows(query: Query, columns: str, period: Period, longest: int, tool: str | None) -> list[Any]:
    spans = [span for span in (DAY, HOUR, MINUTE) if span <= longest]
    ranges = [(FRESH, period.since, period.until), *_cover(period.since, period.until, spans)]
    select = f"SELECT {columns} FROM toolrail_tallies WHERE span = ? AND start >= ? AND start < ?"
    if tool is None:
        return [row for each in ranges for row in query(select, each)]
    select += " AND tool = ?"
    return [row for each in ranges for row in query(select, (*each, indexable(tool)))]


def _cover(since: int, until: int, spans: list[int]) -> Iterator[tuple[int, int, int]]:
    if since >= until or not spans:
        return
    span = spans[0]
    first, last = -(-since // span) * span, until // span * span
    if first >= last:
        yield from _cover(since, until, spans[1:])
        return
    yield span, first, last
    yield from _cover(since, first, spans[1:])
    yield from _cover(last, until, spans[1:])
