"""Rules for what an operator does to ledger entries."""

from toolrail.core.errors import OperatorError
from toolrail.store import ledger
from toolrail.store.base import Transaction
from toolrail.store.ledger import Outcome, Terms
from toolrail.store.records import Entry


def entry(tx: Transaction, id: str, now: float) -> Entry:
    found = tx.get(Entry, id)
    if found is None:
        raise OperatorError(f"The ledger has no write {id!r:.80}.")
    return ledger.seen(tx, found, now)


def unknown(tx: Transaction, now: float) -> list[Entry]:
    return [found for found in _listed(tx, ledger.UNSETTLED, now) if found.state == "unknown"]


def once_holders(tx: Transaction, tool: str, now: float) -> list[Entry]:
    return _listed(tx, ledger.once_listing(tool), now)


def settle(tx: Transaction, id: str, outcome: Outcome, by: str, terms: Terms) -> Entry:
    found = entry(tx, id, terms.now)
    if found.state == "unknown" and found.in_flight and outcome.state == "cleared":
        raise OperatorError(
            f"The write {id} is still running, so it may yet take effect. Wait for it, or stop the "
            "process that runs it."
        )
    if not ledger.resolve(tx, id, found.runs, outcome, by, terms):
        raise OperatorError(f"The write {id} is {found.state}, so there is nothing to settle.")
    return entry(tx, id, terms.now)


def release(tx: Transaction, id: str, by: str, terms: Terms) -> Entry:
    found = entry(tx, id, terms.now)
    if found.once is None:
        raise OperatorError(f"The write {id} holds no Once key.")
    if found.state != "succeeded":
        raise OperatorError(f"The write {id} is {found.state}. Settle it first.")
    found.once, found.settled_by = None, by
    ledger.save(tx, found, terms)
    return found


def _listed(tx: Transaction, listing: str, now: float) -> list[Entry]:
    entries = (ledger.seen(tx, found, now) for found in tx.find(Entry, "listing", listing))
    return sorted(entries, key=lambda found: found.created_at)
