"""The versions that a session started with, which its record in the store keeps."""

import asyncio
import threading

from toolrail.core import faults
from toolrail.core.call import Origin
from toolrail.core.errors import StoreError
from toolrail.core.tasks import spawn
from toolrail.engine.runtime import Runtime
from toolrail.engine.versions import Versions
from toolrail.store import sessions, turns
from toolrail.store.base import Transaction
from toolrail.store.records import SessionRecord

WAIT_SECONDS = 1.0
"""After this, schemas and reads go on with the default versions, and ask again next time."""


class Pins:
    """Sets `origin.versions`. The store is asked until it has answered once."""

    def __init__(self, runtime: Runtime, versions: Versions, origin: Origin) -> None:
        self.has_news = False
        """The session's record held notes for the model, such as that of a move."""
        self._runtime = runtime
        self._versions = versions
        self._origin = origin

    async def load(self) -> None:
        """Raises StoreError."""
        if self._origin.versions is None:
            await self._runtime.store.run(self._origin.conversation, False, self._pin)

    async def try_load(self) -> bool:
        if self._origin.versions is None:
            loading = spawn(self._load_or_report())
            if not loading.done():
                self._runtime.stragglers.keep(loading)
                await asyncio.wait([loading], timeout=WAIT_SECONDS)
        return self._origin.versions is not None

    def try_load_sync(self) -> None:
        if self._origin.versions is not None:
            return
        answered = threading.Event()

        def pin(tx: Transaction) -> None:
            self._pin(tx)
            answered.set()

        self._runtime.store.submit(self._origin.conversation, False, pin)
        answered.wait(WAIT_SECONDS)

    async def _load_or_report(self) -> None:
        try:
            await self.load()
        except StoreError as error:
            faults.report("The store could not be asked for a session's versions", error)

    def _pin(self, tx: Transaction) -> None:
        origin, versions, terms = self._origin, self._versions, self._runtime.terms()
        record = tx.get(SessionRecord, origin.conversation)
        before = (record and record.versions) or {}
        pins = dict(before)  # those of tools that are not here stay, for other engines
        for name, known in versions.tools.items():
            if name in before:
                pins[name] = versions.nearest(name, before[name])
            elif record and record.turn_count and not before:  # it began before any had a version
                pins[name] = next(iter(known))
            else:
                pins[name] = versions.choose(name, origin)
        if pins != before and not origin.dry_run:
            record = sessions.touch(tx, origin.conversation, terms.now, terms.retention)
            record.versions = pins
            tx.put(record)
            for name in before:
                if pins[name] != before[name]:
                    self._tell_of_move(tx, name, before[name], pins[name])
        self.has_news = bool(record and record.notes) or not before.items() <= pins.items()
        origin.versions = pins

    def _tell_of_move(self, tx: Transaction, name: str, old: str, new: str) -> None:
        move = f"{name} has changed from version {old} to {new}"
        faults.log.warning("In session %s, %s, as %s is gone.", self._origin.session_id, move, old)
        if self._versions.tools[name][new].scopes <= self._origin.scopes:
            note = f"The tool {move}, so its parameters and results may differ from before."
            turns.add_notes(tx, self._origin.conversation, [note], self._runtime.terms())
