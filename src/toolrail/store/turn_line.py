"""Rules for the line in which a session's turns wait to write. The first in it is the one that may.

Its place is a lease, so that a replica that has died or stalled does not hold the session up.
A line has `places` (token: number, holder), the last number `issued`, the time `until` which the
first place holds, and the writes `told` while others waited (`same_call_key`: id, last number).
"""

from collections.abc import Collection
from typing import Any

from toolrail.core.errors import StoreError
from toolrail.store.base import Transaction
from toolrail.store.ledger import Terms, same_call_key
from toolrail.store.records import Entry, SessionRecord
from toolrail.store.sessions import touch

LEASE_SECONDS = 10.0
LONGEST_LINE = 1000
"""In memory, where a long line is not written out at each change, it may be ten times this."""


def join(tx: Transaction, conversation: str, token: str, holder: str, terms: Terms) -> str | None:
    """Returns what `ahead` would."""
    session = touch(tx, conversation, terms.now, terms.retention)
    line = session.line
    if line is None:
        until = terms.now + LEASE_SECONDS
        session.line = {"issued": 0, "places": {token: [0, holder]}, "told": {}, "until": until}
        tx.put(session)
        return None
    if len(line["places"]) >= LONGEST_LINE * (1 if terms.shared else 10):
        raise StoreError("Too many turns of one session are waiting to write already.")
    line["issued"] += 1
    line["places"][token] = [line["issued"], holder]
    tx.put(session)
    return ahead(tx, conversation, token, terms)


def ahead(tx: Transaction, conversation: str, token: str, terms: Terms) -> str | None:
    """The turn to wait for, if any: the nearest ahead with the same holder, else the first.

    Drops those at the front whose holder has died, or whose lease has lapsed.
    """
    session = tx.get(SessionRecord, conversation)
    line = session and session.line
    if session is None or not line or token not in line["places"]:
        raise StoreError("This turn was held up for so long that it lost its place in its session.")
    places = line["places"]
    while (first := next(iter(places))) != token:
        if (not terms.shared or terms.now <= line["until"]) and tx.is_alive(places[first][1]):
            number, holder = places[token]
            for other, (its_number, its_holder) in reversed(places.items()):
                if its_number < number and its_holder == holder:
                    return str(other)
            return str(first)
        _, gone = places.pop(first)
        if gone != places[token][1]:  # or each of its waiting turns would get a lease to let lapse
            for other in [other for other, place in places.items() if place[1] == gone]:
                del places[other]
        _renew(line, terms)
        tx.put(session)
    return None


def overlapped(tx: Transaction, conversation: str, token: str, same_call: str) -> str | None:
    """The id of the same write, if its outcome was told only after this turn had arrived."""
    session = tx.get(SessionRecord, conversation)
    line = session and session.line
    if not line or same_call not in line["told"] or token not in line["places"]:
        return None
    id, issued = line["told"][same_call]
    return str(id) if line["places"][token][0] <= issued else None


def is_first(tx: Transaction, conversation: str, token: str) -> bool:
    session = tx.get(SessionRecord, conversation)
    return session is None or bool(session.line and next(iter(session.line["places"])) == token)


def renew(tx: Transaction, conversation: str, token: str, terms: Terms) -> None:
    session = tx.get(SessionRecord, conversation)
    if session and session.line and next(iter(session.line["places"])) == token:
        _renew(session.line, terms)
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
        oldest, told = next(iter(places.values()))[0], line["told"]
        while told and told[key := next(iter(told))][1] < oldest:
            del told[key]
        for id in answered:
            if entry := tx.get(Entry, id):
                key = same_call_key(conversation, entry.tool, entry.fingerprint)
                told.pop(key, None)
                told[key] = [id, line["issued"]]
        if was_first:
            _renew(line, terms)
    tx.put(session)


def _renew(line: dict[str, Any], terms: Terms) -> None:
    line["until"] = terms.now + LEASE_SECONDS
