"""Records how a claimed call ended, also when nobody waits for it any more."""

import asyncio

from toolrail.core.call import Call
from toolrail.core.result import Result
from toolrail.core.tasks import spawn
from toolrail.policies.base import Host
from toolrail.results.masks import masked
from toolrail.store import ledger
from toolrail.store.ledger import Outcome, Run


def outcome_of(call: Call, result: Result) -> Outcome:
    """A replay cannot tell what was private, so that is taken out now."""
    return Outcome.of(masked(result, call.secrets) if call.secrets else result)


async def abandon(host: Host, call: Call, id: str, run: Run) -> None:
    """The call never started, or its caller has left."""
    terms, conversation = host.terms(), call.origin.conversation
    ensure = host.owed.ensure
    if not call.attempts or not call.tool.writes:
        call.entry_id = None
        await ensure(conversation, False, ledger.release, id, *run, terms)
        return
    try:
        if any(not late.done() for late in call.late):
            deadline = terms.now + call.tool.timeout
            await ensure(conversation, False, ledger.lose, (id,), terms, deadline)
        else:
            unknown = Outcome("unknown")
            await ensure(conversation, True, ledger.settle, id, run, unknown, False, terms)
    finally:
        for late in call.late:
            record_when_done(host, call, id, run, late)


def record_when_done(
    host: Host, call: Call, id: str, run: Run, late: asyncio.Future[Result]
) -> None:
    def record(_: object) -> None:
        outcome = Outcome("unknown") if late.cancelled() else outcome_of(call, late.result())
        if outcome.state == "failed" and call.attempts > 1:
            outcome = Outcome("unknown")  # another attempt may have gone through
        in_flight = any(not other.done() for other in call.late)
        settling = (ledger.settle, id, run, outcome, in_flight, host.terms())
        conversation = call.origin.conversation
        host.store.submit(conversation, True, *settling)  # which outlives a closing loop
        if outcome.state != "unknown":  # and this outlasts an outage
            ensuring = spawn(host.owed.ensure(conversation, False, *settling))
            host.background.keep(ensuring)
        call.notice("late_result", state=outcome.state)

    late.add_done_callback(record)
