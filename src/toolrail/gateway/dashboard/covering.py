"""Covers the secret arguments of the calls in the inbox, until an operator asks to see them.

It goes by field and never by a value's look, which a model could use to hide words from them.
"""

from collections.abc import Collection, Sequence
from typing import Any

from jiter import from_json

from toolrail.core.result import Json
from toolrail.engine.approvals import ApprovalRequest
from toolrail.engine.operators import Write
from toolrail.engine.redacting import elsewhere
from toolrail.gateway.dashboard.page import Visit
from toolrail.observe.fields import Fields
from toolrail.observe.records import Records
from toolrail.observe.tally import Key
from toolrail.results.paths import Steps
from toolrail.runners.http.secrets import MASK
from toolrail.store.base import READING, Transaction
from toolrail.store.records import ApprovalRecord, Entry

RECORDS_READ = 20
"""Of a tool's latest calls. Its versions may differ in their marks."""


async def covered(visit: Visit, calls: Sequence[ApprovalRequest | Write]) -> dict[str, Json]:
    """By id, the arguments to show for each call that has something to cover."""
    runtime = visit.engine._runtime
    shown = await runtime.store.run(READING, False, _without_private_entries, calls)
    marks = await _marks(visit, {call.name for call in calls})
    found = {}
    for call in calls:
        arguments = from_json(shown[call.id].encode()) if call.id in shown else call.arguments
        if (fields := marks.get(call.name)) is None:  # any of them may be secret
            arguments = dict.fromkeys(arguments, MASK)
        else:
            arguments = _cover(arguments, (), fields)
        if arguments != call.arguments:
            found[call.id] = arguments
    return found


def _without_private_entries(
    tx: Transaction, calls: Sequence[ApprovalRequest | Write]
) -> dict[str, str]:
    records = (
        tx.get(Entry, call.id) if isinstance(call, Write) else tx.get(ApprovalRecord, call.id)
        for call in calls
    )
    return {record.id: record.shown for record in records if record and record.shown}


async def _marks(visit: Visit, names: Collection[str]) -> dict[str, Fields]:
    """From the engine's tools or, for those that it lacks, from their records."""
    runtime = visit.engine._runtime
    marks: dict[str, Fields] = {}

    def add(name: str, paths: Any) -> None:
        marks.setdefault(name, Fields((), ())).secret.update(map(tuple, paths))

    def from_records(records: Records) -> None:
        for name in set(names) - marks.keys():
            for call in records.search(tool=name, limit=RECORDS_READ):
                if "secret_fields" in call:
                    add(name, call["secret_fields"])

    for key in map(Key._make, list(runtime.events.declared)):
        if key.tool in names:
            add(key.tool, elsewhere(runtime).declarations.fields(key).secret)
    if runtime.store_url is not None and len(marks) < len(names):
        await visit.read(from_records)
    return marks


def _cover(data: Any, keys: Steps, fields: Fields) -> Any:
    if keys and data is not None and fields.is_secret(keys):
        return MASK
    if isinstance(data, dict):
        return {k: _cover(v, (*keys, *k.lower().split(".")), fields) for k, v in data.items()}
    return [_cover(item, keys, fields) for item in data] if isinstance(data, list) else data
