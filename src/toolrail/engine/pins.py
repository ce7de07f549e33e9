"""The versions that a session started with, which its record in the store keeps."""

import asyncio
import threading
from typing import Literal

from toolrail.core import faults
from toolrail.core.call import Origin
from toolrail.core.errors import StoreError
from toolrail.core.tasks import spawn
from toolrail.core.tool import are_compatible
from toolrail.engine.runtime import Runtime
from toolrail.engine.versions import Versions
from toolrail.store import sessions, turns
from toolrail.store.base import Transaction
from toolrail.store.records import SessionRecord

WAIT_SECONDS = 1.0
"""After this, schemas and reads go on with the default versions, and ask again next time."""

Use = Literal["list", "call", "resume"]
"""What the versions are wanted for. Only a list shows the model another version's parameters."""


class Pins:
    """Sets `origin.versions`. The store is asked until it has answered, and after a rollback."""

    def __init__(self, runtime: Runtime, versions: Versions, origin: Origin) -> None:
        self.has_news = False
        """The session's record held notes for the model, such as that of a move."""
        self._runtime = runtime
        self._versions = versions
        self._origin = origin

    async def load(self, use: Use = "call") -> None:
        """Raises StoreError."""
        if self._must_ask(use):
            await self._runtime.store.run(self._origin.conversation, False, self._pin, use)

    async def try_load(self, use: Use = "call") -> bool:
        if self._must_ask(use):
            loading = spawn(self._load_or_report(use))
            if not loading.done():
                self._runtime.stragglers.keep(loading)
                await asyncio.wait([loading], timeout=WAIT_SECONDS)
        return self._origin.versions is not None

    def try_load_sync(self, use: Use = "call") -> None:
        if not self._must_ask(use):
            return
        answered = threading.Event()

        def pin(tx: Transaction) -> None:
            self._pin(tx, use)
            answered.set()

        self._runtime.store.submit(self._origin.conversation, False, pin)
        answered.wait(WAIT_SECONDS)

    async def _load_or_report(self, use: Use) -> None:
        try:
            await self.load(use)
        except StoreError as error:
            faults.report("The store could not be asked for a session's versions", error)

    def _must_ask(self, use: Use) -> bool:
        pins, canaries = self._origin.versions, self._versions.canaries
        if canaries is None:
            return pins is None
        withdrawn = canaries.withdrawn()
        return pins is None or any(use == "resume" or pins.get(n) == v for n, v in withdrawn)

    def _pin(self, tx: Transaction, use: Use) -> None:
        origin, versions, terms = self._origin, self._versions, self._runtime.terms()
        if versions.canaries is not None:
            versions.canaries.read(tx)
        record = tx.get(SessionRecord, origin.conversation)
        before = (record and record.versions) or {}
        turn_count = record.turn_count if record else 0
        pins = dict(before)  # those of tools that are not here stay, for other engines
        moves = {}
        for name in versions.tools:
            old = pins.pop(name, None)
            if old is None:
                new = self._first(name, use, began_earlier=bool(turn_count and not before))
            elif (new := self._next(name, old, use)) != old:
                moves[name] = (old, new)
                if self._cannot_follow(name, old, new):
                    pins[_last_turn_in(name, turn_count)] = old
            if new is not None:
                pins[name] = new
        if pins != before and not origin.dry_run:
            record = sessions.touch(tx, origin.conversation, terms.now, terms.retention)
            record.versions = pins
            tx.put(record)
            for name, (old, new) in moves.items():
                self._tell_of_move(tx, name, old, new)
        self.has_news = bool((record and record.notes) or moves)
        origin.versions = pins if use == "list" else pins | self._written_for(pins, use, turn_count)

    def _written_for(self, pins: dict[str, str], use: Use, turn_count: int) -> dict[str, str]:
        """The versions that the session has left, but that the calls at hand are meant for."""
        found = {}
        for name in self._versions.tools:
            old = pins.get(_last_turn_in(name, turn_count)) if use == "resume" else None
            old = old or (self._origin.versions or {}).get(name)
            if old and self._cannot_follow(name, old, pins.get(name)):
                found[name] = old
        return found

    def _cannot_follow(self, name: str, old: str, new: str | None) -> bool:
        """It is rolled back, and in the new one the same arguments may mean something else."""
        return self._versions.is_withdrawn(name, old) and not (new and are_compatible(old, new))

    def _first(self, name: str, use: Use, began_earlier: bool) -> str | None:
        """A session that began before any tool had a version gets the oldest."""
        versions = self._versions.open_to(name, self._origin, use == "list")
        return versions[0 if began_earlier else -1] if versions else None

    def _next(self, name: str, old: str, use: Use) -> str | None:
        versions = self._versions
        if old in versions.tools[name] and not versions.is_withdrawn(name, old):
            return old
        others = versions.open_to(name, self._origin)
        new = versions.nearest(name, old, others) if others else None
        # A version that is rolled back refuses its calls.
        return old if use != "list" and self._cannot_follow(name, old, new) else new

    def _tell_of_move(self, tx: Transaction, name: str, old: str, new: str | None) -> None:
        session, tools = self._origin.session_id, self._versions.tools[name]
        if new is None:
            move, more = f"{name} has been withdrawn", ""
        else:
            move = f"{name} has changed from version {old} to {new}"
            more = ", so its parameters and results may differ from before"
        why = "was rolled back" if old in tools else "is gone"
        faults.log.warning("In session %s, %s, as %s %s.", session, move, old, why)
        if (tool := tools.get(new or old)) and tool.scopes <= self._origin.scopes:
            note = f"The tool {move}{more}."
            turns.add_notes(tx, self._origin.conversation, [note], self._runtime.terms())


def _last_turn_in(name: str, turn_count: int) -> str:
    """Among the pins, it holds the version that a session left after that many turns."""
    return f"{name} until turn {turn_count}"
