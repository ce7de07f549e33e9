"""The ledger's dealings with workers: what they may run, and what they have left behind."""

import asyncio
from functools import cached_property
from typing import Any

from toolrail.core import faults
from toolrail.core.call import Call, Finish, Origin
from toolrail.core.errors import Refusal
from toolrail.core.result import Json, Result
from toolrail.core.slots import Slots
from toolrail.core.tool import Tool
from toolrail.policies.base import After, BuiltIn, Host, Stage, when_settled
from toolrail.policies.ledger_endings import outcome_of
from toolrail.results.return_type import ReturnType
from toolrail.runners.attempt import Attempt
from toolrail.runners.base import Job, Outcome
from toolrail.runners.temporal.outgoing import arguments_text, outgoing
from toolrail.runners.temporal.wire import Reply
from toolrail.store import jobs, ledger
from toolrail.store.records import Entry


class Collector:
    """One tool's. It needs the store alone, so it works while Temporal is down."""

    def __init__(self, tool: Tool[..., Any], host: Host) -> None:
        self._tool = tool
        self._host = host
        self._policies = host.applied[tool]
        self._may_be_edited = not all(isinstance(p, BuiltIn) for p in self._policies)
        self.return_type = ReturnType(tool)

    @staticmethod
    def of(tool: Tool[..., Any], host: Host) -> "Collector":
        return host.shared((Collector, tool), lambda: Collector(tool, host))

    def job(self, call: Call) -> Json | None:
        """What a claim allows a worker to run. None if the runner is going to refuse it."""
        sent = outgoing(call)
        try:
            parameters = self._host.parameters(self._tool)
            sent.claimed = arguments_text(call, parameters, self._may_be_edited)
        except Refusal:
            return None
        arguments = ledger.digest(sent.claimed.encode())
        return {"id": sent.job, "arguments": arguments, "secrets": call.secrets}

    async def settle(self, entry: Entry, job: Json, origin: Origin | None) -> bool:
        """Returns whether the unknown entry is settled."""
        host, work = self._host, None
        if "worker" not in job:
            work = (jobs.withdraw, entry.id, job["id"])
        elif "reply" in job and (outcome := await self._outcome(entry, job, origin)):
            work = (jobs.collect, entry.id, job["id"], outcome)  # type: ignore[assignment]
            for react in when_settled(self._tool.name, host):
                react()
        return bool(work and await host.store.run(entry.conversation, True, *work, host.terms()))

    async def result(self, call: Call, outcome: Outcome) -> Result:
        """Worded and checked like the end of any attempt."""
        return await Attempt(_Ended(outcome), lambda _: {}, self._check, self._host).run(call)

    async def _outcome(
        self, entry: Entry, job: Json, origin: Origin | None
    ) -> ledger.Outcome | None:
        host, tool = self._host, self._tool
        if origin is None or origin.conversation != entry.conversation:
            origin = host.origin(entry.caller_id, (), entry.session_id)
        call = Call(entry.call_id, tool.name, tool, entry.arguments, origin)
        call.secrets = tuple(map(tuple, job["secrets"]))
        try:
            reply = Reply.read(job["reply"])
            if not job["took_effect"] and (tool.idempotent or reply.kind == "stopped"):
                return None  # another attempt may have gone through
            if reply.kind in ("raised", "remote_error") and tool.effect == "write":
                return None
            call.arguments = host.parameters(tool).check(entry.arguments)[0]
            await host.lend_resources(call)
            result = await self.result(call, reply.outcome(call, self.return_type))
        except Exception as error:
            faults.report(f"The reply to a call to {tool.name} could not be collected", error)
            return None
        outcome = outcome_of(call, result)
        call.notice("collected", state=outcome.state)
        return None if outcome.state == "unknown" else outcome

    @cached_property
    def _check(self) -> Finish | None:
        for policy in self._policies:
            if isinstance(policy, BuiltIn) and policy.stage is Stage.CHECK:
                attached = policy.attach(self._tool, self._host)
                return attached.finish if isinstance(attached, After) else None
        return None


class _Ended:
    """A runner whose work is done."""

    slots: Slots | None = None
    on_loop = False
    grace: float | None = None

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome

    def start(self, call: Call, arguments: Json) -> Job:
        job: Job = asyncio.get_running_loop().create_future()
        job.set_result(self._outcome)
        return job
