"""What a plan or a program has done so far, so that running it again repeats no write."""

import os
from collections.abc import Callable
from typing import Any, cast

from toolrail.core import faults
from toolrail.core.call import Call
from toolrail.core.errors import Code, Refusal, StoreError
from toolrail.core.result import Result
from toolrail.engine.flow import Held
from toolrail.engine.gate import Gate
from toolrail.engine.inner import Inner
from toolrail.policies import ledger_answers
from toolrail.policies.turn_writes import sent_digest
from toolrail.results.data import parse
from toolrail.store import ledger, runs
from toolrail.store.records import RunRecord

BEGUN = "/"
"""Saved before the first write. No step has this label."""


class Progress:
    """The results before each write are saved first. Read again, they could lead elsewhere."""

    def __init__(self, inner: Inner) -> None:
        """Raises Refusal if the call may not write."""
        parent, gate = inner.parent, inner.open_for_writes()
        if gate is None:
            raise Refusal("skipped", "it was changed to hold a write after its turn was ordered.")
        self.gate: Gate = gate
        self.id = os.urandom(16).hex()
        if parent.key is not None:
            self.id = ledger.entry_id(inner.origin.conversation, parent.tool.name, parent.key)
        self.has_written = False
        """An earlier run of it got as far as a write."""
        self.saved: dict[str, Any] = {}
        self._inner = inner
        self._unsaved: dict[str, Any] = {BEGUN: True}
        self._characters = 0
        self._is_overtaken = False
        self._text_labels: dict[str, str] = {}

    async def begin(self) -> None:
        """Raises Refusal if its key has been used for something else."""
        inner, runtime = self._inner, self._inner.runtime
        if self.gate.store_down:
            return
        head = self._record(self.id)
        head.sent = sent_digest(inner.parent.arguments_json, runtime.limits)
        head.holder = runtime.store.holder
        if inner.parent.key is None:
            name = inner.parent.tool.name
            head.same_call = ledger.same_call_key(head.conversation, name, head.sent)
        try:
            opened = await runtime.store.run(
                head.conversation, False, runs.begin, head, runtime.terms()
            )
        except StoreError as error:
            self.gate.store_down = faults.report("The ledger is out of reach", error)
            return
        if opened.head.sent != head.sent:
            raise Refusal("duplicate", ledger_answers.KEY_REUSED)
        self.id, self.saved, self.has_written = opened.head.id, opened.saved, bool(opened.saved)
        if not opened.is_new:
            self.gate.writes.is_new = False

    def recall(self, label: str, call: Call) -> Result | None:
        saved = self.saved.get(label)
        if saved is None or not call.tool.scopes <= call.origin.scopes:
            return None
        code, text, notes, degraded = saved
        result = call.fail(cast(Code, code), text) if code else call.answer(parse(text), text)
        result.notes, result.degraded, result.replayed = tuple(notes), degraded, True
        return result

    def note(self, label: str, result: Result) -> None:
        error = result.error
        text = error.message if error else result.content
        self.put(
            label, [error and error.code, text, list(result.notes), result.degraded], len(text)
        )

    def pinned(self, label: str, find: Callable[[], Held | None]) -> Held | None:
        """An entry as a step first found it. Each text is saved once, however many read it."""
        label = f"/entry/{label}"
        if label not in self.saved:
            held = find()
            self._keep(label, held and [self._text_label(held.text), *held[1:]], len(label))
        saved = self.saved[label]
        return Held(self.saved[saved[0]], *saved[1:]) if saved else None

    def _text_label(self, text: str) -> str:
        if text not in self._text_labels:
            label = self._text_labels[text] = f"/text/{ledger.digest(text.encode())}"
            if label not in self.saved:
                self._keep(label, text, len(text))
        return self._text_labels[text]

    def _keep(self, label: str, data: Any, characters: int) -> None:
        self.saved[label] = data
        self.put(label, data, characters)

    def put(self, label: str, data: Any, characters: int) -> None:
        self._unsaved[label] = data
        self._characters += characters

    async def save(self, label: str, call: Call) -> Result | None:
        """Before the write of this label. Returns why that may not run, if it may not."""
        inner, runtime = self._inner, self._inner.runtime
        if self._unsaved and not (self._is_overtaken or self.gate.store_down):
            part = self._record(ledger.digest(f"{self.id}/{label}".encode()))
            part.run, part.saved, part.characters = self.id, self._unsaved, self._characters
            self._unsaved, self._characters = {}, 0
            await inner.published.save(inner.origin, runtime)
            try:  # Not synced: the write's claim is, and takes this to disk with it.
                self._is_overtaken = not await runtime.store.run(
                    part.conversation, False, runs.save, part, runtime.terms()
                )
            except StoreError as error:
                self.gate.store_down = faults.report("The ledger is out of reach", error)
        if self.gate.store_down:
            return ledger_answers.store_down(call, self.gate.store_down)
        if self._is_overtaken:
            return call.refuse("skipped", "another run of the same call has got here first.")
        return None

    async def end(self, is_finished: bool) -> None:
        """With no identity, an unfinished run is left for the same call to take up."""
        inner, runtime = self._inner, self._inner.runtime
        if inner.parent.key is not None:
            return
        held_until, pending = None, self.gate.writes.pending
        if not (is_finished and inner.origin.connected):
            since = max(runtime.clock.now(), pending.valid_until if pending else 0)
            held_until = since + ledger.HOLD_SECONDS
        if not (self.has_written or self.gate.inner_writes):
            held_until = None
        if not (self.gate.store_down and held_until is None and not self.gate.inner_writes):
            conversation = inner.origin.conversation
            await runtime.owed.ensure(conversation, False, runs.leave, self.id, held_until)

    def _record(self, id: str) -> RunRecord:
        runtime = self._inner.runtime
        now = runtime.clock.now()
        return RunRecord(id, self._inner.origin.conversation, now, now + runtime.limits.retention)
