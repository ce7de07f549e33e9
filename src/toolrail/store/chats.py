"""Rules for an agent's conversation. A save writes only what has changed."""

from collections.abc import Iterable
from copy import copy

from toolrail.store.base import Transaction
from toolrail.store.records import ChatRecord, ExchangeRecord


def exchange_id(conversation: str, number: int) -> str:
    return f"{number}/{conversation}"


def load(
    tx: Transaction, conversation: str, now: float
) -> tuple[ChatRecord | None, list[ExchangeRecord]]:
    chat = tx.get(ChatRecord, conversation)
    if chat is None:
        return None, []
    # An expired one may have outlived its chat, and is no part of the one begun since.
    found = tx.find(ExchangeRecord, "session", conversation)
    live = [exchange for exchange in found if (exchange.expires_at or now) >= now]
    return copy(chat), sorted(live, key=lambda exchange: exchange.number)


def is_at(tx: Transaction, conversation: str, revision: int) -> bool:
    stored = tx.get(ChatRecord, conversation)
    return stored is None or stored.revision == revision


def save(
    tx: Transaction, chat: ChatRecord, changed: Iterable[ExchangeRecord], dropped: Iterable[int]
) -> bool:
    """False, and nothing is saved, if another run has saved since this one last did."""
    if not is_at(tx, chat.id, chat.revision - 1):
        return False
    for number in dropped:
        tx.delete(ExchangeRecord, exchange_id(chat.id, number))
    for exchange in changed:
        tx.put(exchange)
    tx.put(chat)  # last, so that it outlives them in a store that drops the oldest
    return True
