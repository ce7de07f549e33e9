"""Puts in the store what the model is shown only a part of."""

from collections.abc import Sequence
from typing import NamedTuple

from toolrail.core import faults
from toolrail.core.call import Call
from toolrail.core.tasks import spawn
from toolrail.policies.base import Host
from toolrail.store import sessions
from toolrail.store.records import Kept

JSON = "application/json"
WAIT_SECONDS = 1.0


class Whole(NamedTuple):
    handle: str
    media_type: str
    text: str


async def keep(values: Sequence[Whole], call: Call, host: Host) -> bool:
    """Whether they can be read back. A store that is slow or down must not hold up the result."""
    if call.dry_run:
        return False
    task = spawn(_store(values, call, host))
    if not task.done():
        host.background.keep(task)
        await host.clock.wait(task, WAIT_SECONDS)
    kept = task.done() and not task.cancelled() and task.result()
    if not kept:
        call.notice("result_not_kept")
    return kept


async def _store(values: Sequence[Whole], call: Call, host: Host) -> bool:
    conversation, owner, now = call.origin.conversation, call.origin.owner, host.clock.now()
    until = now + host.limits.kept_value_life
    try:
        for handle, media_type, text in values:
            record = Kept(handle, conversation, now, until, owner, media_type, text)
            await host.store.run(conversation, False, sessions.keep, record, host.limits.retention)
    except Exception as error:
        faults.report(f"The store could not keep a result of {call.tool.name}", error)
        return False
    return True
