"""Large or private messages go through the store, and Temporal carries only their handles."""

import os

from toolrail.core.errors import Refusal, StoreError
from toolrail.runners.base import RunnerHost
from toolrail.runners.temporal.wire import Envelope
from toolrail.store.base import READING, Transaction
from toolrail.store.records import Kept

INLINE = 64 * 1024
"""The characters past which a message goes through the store."""
MOST_INLINE = 900_000
"""With no store. Escaped once more, it stays under Temporal's limit of 2 MiB."""
OWNER = "worker"
"""No caller or session has this name, so `read_result` cannot reach a parcel."""


async def wrap(
    text: str, life: float, has_store: bool, is_private: bool, host: RunnerHost
) -> Envelope:
    """Raises StoreError, or Refusal if it is too large to go without a store."""
    if not has_store and len(text) > MOST_INLINE:
        raise Refusal(
            "too_large",
            f"{len(text):,} characters cannot pass to or from a worker without a shared store; "
            f"the limit is {MOST_INLINE:,}.",
        )
    if not has_store or (len(text) <= INLINE and not is_private):
        return Envelope(body=text)
    id, now = f"parcel_{os.urandom(16).hex()}", host.clock.now()
    parcel = Kept(id, id, now, now + life, OWNER, "application/json", text)
    await host.store.run(id, False, _put, parcel)
    return Envelope(parcel=id)


async def unwrap(envelope: Envelope, host: RunnerHost) -> str:
    if envelope.parcel is None:
        return envelope.body
    text = await host.store.run(READING, False, _get, envelope.parcel)
    if text is None:
        raise StoreError("A parcel is not in the store. Give engines and workers the same one.")
    return text


def discard(envelope: Envelope, host: RunnerHost) -> None:
    if envelope.parcel is not None:
        host.store.submit(envelope.parcel, False, _delete, envelope.parcel)


def _put(tx: Transaction, parcel: Kept) -> None:
    tx.put(parcel)


def _get(tx: Transaction, id: str) -> str | None:
    parcel = tx.get(Kept, id)
    return parcel.text if parcel and parcel.owner == OWNER else None


def _delete(tx: Transaction, id: str) -> None:
    if _get(tx, id) is not None:
        tx.delete(Kept, id)
