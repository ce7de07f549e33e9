"""Rules for the record behind a long call's handle. It is a kept value that only these can read."""

import json
from typing import Any

from toolrail.store.base import Transaction
from toolrail.store.records import Kept

Notes = dict[str, Any]
"""`tool`, `version`, `arguments`, `secrets` and `holder`. For a write, its `entry`. For a read, its
`activity`, whether it is `cancelled`, and in the end its `outcome` and `files`. Any `progress`."""


def _owner(owner: str) -> str:
    return f"job {owner}"  # a caller's name begins with a digit, and a session's with a slash


def begin(tx: Transaction, handle: str, owner: str, notes: Notes, now: float, until: float) -> None:
    text = json.dumps(notes, default=str)  # a private value may hold a Decimal
    tx.put(Kept(handle, handle, now, until, _owner(owner), "application/json", text))


def update(tx: Transaction, handle: str, owner: str, changes: Notes, now: float) -> Notes | None:
    """The notes as they are then, with `is_tended` if the engine that made the call still lives."""
    kept = tx.get(Kept, handle)
    if kept is None or kept.owner != _owner(owner) or (kept.expires_at or now) < now:
        return None
    before: Notes = json.loads(kept.text)
    notes = before if "outcome" in before else before | changes
    if notes != before:
        kept.text = json.dumps(notes)
        tx.put(kept)
    holder = notes["holder"]
    return notes | {"is_tended": tx.is_alive(holder) and not tx.is_stalled(holder)}
