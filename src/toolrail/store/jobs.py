"""Rules for a claimed write that a worker runs.

Temporal may deliver a task twice, late or never, so it is the ledger that decides. An entry's `job`
has `id`, the digest of the `arguments` and its `secrets`; once a worker has taken it, `worker`,
`taking` and `until`; and in the end `reply`. A job is replaced, never edited: copies share it.
"""

from typing import NamedTuple

from toolrail.store import ledger
from toolrail.store.base import Transaction
from toolrail.store.ledger import OPEN_STATES, Outcome, Terms
from toolrail.store.records import Entry


class Taking(NamedTuple):
    conversation: str
    entry: str
    job: str
    worker: str
    """Its store handle, by which others see that it lives."""
    id: str
    until: float
    """When the write times out."""


def take(
    tx: Transaction, taking: Taking, asked: tuple[str, str | None, str], repeatable: bool
) -> str | None:
    """Why the write must not run, if so. `asked` is its tool, key and the arguments' digest."""
    entry = tx.get(Entry, taking.entry)
    if entry is None:
        return "The write is not in the worker's ledger. Give engines and workers the same store."
    job = entry.job
    if job is None or job["id"] != taking.job or entry.state not in OPEN_STATES:
        return "The write has been settled or withdrawn."
    claimed = (entry.tool, entry.idempotency_key, job["arguments"])
    if (entry.conversation, claimed) != (taking.conversation, asked):
        return "The write is not the one that was claimed."
    if "worker" in job and not repeatable:
        return "The write has been taken already."
    entry.job = job | {"worker": taking.worker, "taking": taking.id, "until": taking.until}
    if not job.get("took_effect"):
        entry.job.pop("reply", None)
    tx.put(entry)
    return None


def answer(tx: Transaction, taking: Taking, reply: str, took_effect: bool, terms: Terms) -> None:
    """Leave the worker's reply for an engine to check and record."""
    entry = tx.get(Entry, taking.entry)
    if entry is None or (job := entry.job) is None or job["id"] != taking.job:
        return
    if job.get("took_effect") or not (took_effect or job.get("taking") == taking.id):
        return
    entry.job = job | {"reply": reply, "took_effect": took_effect}
    if took_effect:
        ledger.dispute(tx, entry, terms)
    ledger.save(tx, entry, terms)


def withdraw(tx: Transaction, id: str, job: str, terms: Terms) -> bool:
    """Clear an unknown write that no worker has taken, so that none ever will."""
    entry = tx.get(Entry, id)
    if entry is None or entry.job is None or entry.job["id"] != job or "worker" in entry.job:
        return False
    return ledger.resolve(tx, id, 1, Outcome("cleared"), "no worker", terms)


def collect(tx: Transaction, id: str, job: str, outcome: Outcome, terms: Terms) -> bool:
    """Record the outcome that a reply has been found to tell."""
    entry = tx.get(Entry, id)
    if entry is None or entry.job is None or entry.job["id"] != job:
        return True  # another engine was quicker
    return ledger.resolve(tx, id, entry.runs, outcome, "its worker", terms)
