"""The scores of past runs, in a store, where a dashboard can show them."""

import os

from toolrail.core.result import Json
from toolrail.evals.history import RUNS_KEPT
from toolrail.evals.report import Report
from toolrail.store.base import READING, Store, Transaction
from toolrail.store.records import ScoresRecord

LISTING = "scores"
"""No caller's conversation has this name."""
ALL_KEPT = 2000
FAILURES_KEPT = 20


async def publish(store: Store, report: Report) -> None:
    failures = list(report.failures.items())
    summary = report.summary() | {
        "failed": len(failures),
        # Names alone: a problem may quote a tool's result, which is not redacted.
        "failures": [name[:200] for name, _ in failures[:FAILURES_KEPT]],
    }
    record = ScoresRecord(os.urandom(16).hex(), LISTING, report.at, None, LISTING, summary)
    await store.run(LISTING, True, _add, record)


async def trends(store: Store) -> list[list[Json]]:
    """The runs of each suite and model, oldest first. The suite that ran last leads."""
    series: dict[tuple[str, str | None], list[Json]] = {}
    for record in await store.run(READING, False, _newest_first):
        series.setdefault(_series(record), []).append(record.summary)
    return [runs[::-1] for runs in series.values()]


def _add(tx: Transaction, new: ScoresRecord) -> None:
    tx.put(new)
    records = _newest_first(tx)
    own = [record for record in records if _series(record) == _series(new)]
    for id in {record.id for record in records[ALL_KEPT:] + own[RUNS_KEPT:]}:
        tx.delete(ScoresRecord, id)


def _newest_first(tx: Transaction) -> list[ScoresRecord]:
    return sorted(tx.find(ScoresRecord, "listing", LISTING), key=lambda each: -each.created_at)


def _series(record: ScoresRecord) -> tuple[str, str | None]:
    return record.summary["suite"], record.summary["model"]
