"""Rules for the line in which a session's turns wait to write. The first in it is the one that may.

Its place is a lease, so that a replica that has died or stalled does not hold the session up.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

from toolrail.core.errors import StoreError
from toolrail.store.base import Transaction
from toolrail.store.ledger import Terms, same_call_key
from toolrail.store.records import Entry, SessionRecord
from toolrail.store.sessions import touch

LEASE_SECONDS = 10.0
LONGEST_LINE = 1000


class Standing(NamedTuple):
    ahead: list[str]
    overlapped: dict[str, str]
    """Once it is first: the writes that were answered while it waited, by their `same_call_key`."""


FIRST = Standing([], {})


def join(tx: Transaction, conversation: str, token: str, holder: str, terms: Terms) -> Standing:
    session = touch(tx, conversation, terms.now, terms.retention)
    line = session.line
    if line is None:
        session.line = _renewed({"issued": 0, "places": {token: [0, holder]}, "told": []}, terms)
        tx.put(session)
        return FIRST
    if len(line["places"]) >= LONGEST_LINE:
        raise StoreError(f"{LONGEST_LINE} turns of one session are waiting to write already.")
    line["issued"] += 1
    line["places"][token] = [line["issued"], holder]
    tx.put(session)
    return standing(tx, conversation, token, terms)


def standing(tx: Transaction, conversation: str, token: str, terms: Terms) -> Standing:
    session = tx.get(SessionRecord, conversation)
    line = session and session.line
    if session is None or not line or token not in line["places"]:
        raise StoreError("This turn was held up for so long that it lost its place in its session.")
    places = line["places"]
    while (first := next(iter(places))) != token:
        if (not terms.shared or terms.now <= line["until"]) and tx.is_alive(places[first][1]):
            tokens = list(places)
            return Standing(tokens[: tokens.index(token)], {})
        del places[first]
        _renewed(line, terms)
        tx.put(session)
    number = places[token][0]
    return Standing([], {key: id for key, id, issued in line["told"] if number <= issued})


def is_first(tx: Transaction, conversation: str, token: str) -> bool:
    session = tx.get(SessionRecord, conversation)
    return session is None or bool(session.line and next(iter(session.line["places"])) == token)


def renew(tx: Transaction, conversation: str, token: str, terms: Terms) -> None:
    session = tx.get(SessionRecord, conversation)
    if session and session.line and next(iter(session.line["places"])) == token:
        _renewed(session.line, terms)
        tx.put(session)


def step_out(
    tx: Transaction, conversation: str, token: str, answered: Collection[str], terms: Terms
) -> None:
    """The turns that wait were written before the model could see what was `answered`."""
    session = tx.get(SessionRecord, conversation)
    if session is None or (line := session.line) is None:
        return
    places = line["places"]
    was_first = next(iter(places)) == token
    places.pop(token, None)
    if not places:
        session.line = None
    else:
        oldest = next(iter(places.values()))[0]
        line["told"] = [each for each in line["told"] if oldest <= each[2]]
        for id in answered:
            if entry := tx.get(Entry, id):
                key = same_call_key(conversation, entry.tool, entry.fingerprint)
                line["told"].append([key, id, line["issued"]])
        if was_first:
            _renewed(line, terms)
    tx.put(session)


def _renewed(line: dict[str, Any], terms: Terms) -> dict[str, Any]:
    line["until"] = terms.now + LEASE_SECONDS
    return line
