"""Rules for API keys. Only a digest of each is stored."""

import hashlib
import secrets
from copy import copy

from toolrail.core.errors import OperatorError
from toolrail.store.base import Transaction
from toolrail.store.records import KeyRecord

PREFIX = "trk_"
CONVERSATION = "keys"
"""Its lock guards all keys. No caller's conversation has this name."""


def new_secret() -> str:
    return PREFIX + secrets.token_urlsafe(32)


def digest(secret: bytes) -> str:
    """A key is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret).hexdigest()


def add(tx: Transaction, key: KeyRecord) -> None:
    if any(other.name == key.name for other in listed(tx, key.created_at)):
        raise OperatorError(f"There is a key named {key.name} already. Revoke it, or rename this.")
    tx.put(key)


def in_force(tx: Transaction, secret: bytes, now: float) -> KeyRecord | None:
    key = tx.get(KeyRecord, digest(secret))
    return copy(key) if key is not None and _is_live(key, now) else None


def listed(tx: Transaction, now: float) -> list[KeyRecord]:
    found = tx.find(KeyRecord, "listing", CONVERSATION)
    return sorted((copy(key) for key in found if _is_live(key, now)), key=lambda key: key.name)


def revoke(tx: Transaction, name: str, now: float) -> KeyRecord:
    for key in listed(tx, now):
        if key.name == name:
            tx.delete(KeyRecord, key.id)
            return key
    raise OperatorError(f"There is no key named {name!r:.80}.")


def _is_live(key: KeyRecord, now: float) -> bool:
    return key.expires_at is None or now < key.expires_at
