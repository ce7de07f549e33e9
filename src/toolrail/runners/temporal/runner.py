"""The engine's side: sends an attempt to a worker, and waits for its reply."""

import asyncio
import logging
import math
import sys
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter
from temporalio.client import ActivityFailureError, ActivityHandle, Client, PendingActivityState
from temporalio.common import ActivityIDReusePolicy, RetryPolicy
from temporalio.exceptions import ActivityAlreadyStartedError, TimeoutType
from temporalio.service import RPCError, RPCStatusCode

from toolrail.core import faults
from toolrail.core.call import Call
from toolrail.core.clock import Clock
from toolrail.core.context import Context
from toolrail.core.errors import Refusal, StoreError, ToolError
from toolrail.core.result import Json, Result
from toolrail.core.slots import Slots
from toolrail.core.tasks import spawn
from toolrail.core.tool import Tool
from toolrail.results.return_type import ReturnType
from toolrail.runners.base import Job, Outcome, RunnerHost
from toolrail.runners.temporal import parcels
from toolrail.runners.temporal.address import Address
from toolrail.runners.temporal.link import Link
from toolrail.runners.temporal.outgoing import arguments_text, outgoing
from toolrail.runners.temporal.wire import (
    ACTIVITY,
    Envelope,
    Progress,
    Reply,
    Request,
    WorkerError,
    WorkerLost,
)

log = logging.getLogger("toolrail")

LOOK_SECONDS = 0.25
"""How often progress is fetched, while somebody listens."""
PATIENCE_SECONDS = 2.0
"""After this, a call that no worker has taken is logged."""
QUIET_SECONDS = 60.0
RPC_TIME = timedelta(seconds=5)
ONE_ATTEMPT = RetryPolicy(maximum_attempts=1)
"""Retries are the engine's, which knows what is safe to repeat."""
_PASSING = (RPCStatusCode.UNAVAILABLE, RPCStatusCode.UNKNOWN, RPCStatusCode.RESOURCE_EXHAUSTED)
_progress: TypeAdapter[Progress] = TypeAdapter(Progress)


class TemporalRunner:
    slots: Slots | None = None
    on_loop = False

    def __init__(
        self, tool: Tool[..., Any], context_name: str | None, address: Address, host: RunnerHost
    ) -> None:
        self.grace: float | None = host.limits.write_grace
        self._tool = tool
        self._host = host
        self._address = address
        self._queue = address.queue_of(tool, host)
        self._link = host.shared(Link, lambda: Link(address))
        self._reports = context_name is not None
        self._has_secrets = host.holds_secrets(tool)
        self._may_be_edited = any(not hasattr(p, "stage") for p in host.applied[tool])
        self._life = tool.timeout + (host.limits.write_grace if tool.writes else 0)
        self._prepared: dict[Call, tuple[Client, Envelope]] = {}
        self._quiet_until = -math.inf

    @cached_property
    def _return_type(self) -> ReturnType:
        return ReturnType(self._tool)

    async def prepare(self, call: Call, arguments: Json) -> Clock | Result:
        host = self._host
        try:
            client, request = await self._link.client(), self._request(call)
            envelope = await parcels.wrap(
                request.text(), self._life, request.has_store, request.is_private, host
            )
        except Refusal as refusal:
            return call.refuse(refusal.code, refusal.message)
        except Exception as error:  # a failure to connect has no class of its own
            reference = faults.report(f"A call to {call.tool.name} could not be sent", error)
            reason = f"its workers are out of reach (reference {reference}). {faults.TRY_LATER}"
            return call.refuse("unavailable", reason, reference=reference, transient=True)
        self._prepared[call] = client, envelope
        return host.clock

    def start(self, call: Call, arguments: Json) -> Job:
        sent = outgoing(call)
        sent.activity = f"{sent.job}-{call.attempts}"
        sent.task = job = spawn(self._run(call, sent.activity, *self._prepared.pop(call)))
        job.add_done_callback(sent.forget)
        return job

    async def collect(self, call: Call, activity: str) -> Outcome:
        """Wait for a read that another engine sent."""
        try:
            handle = (await self._link.client()).get_activity_handle(activity)
            return await self._outcome(call, handle, discard=False)
        except Exception as error:
            return None, self._failure(call, error)

    async def cancel(self, activity: str) -> None:
        """If this gets lost, the worker stops at the deadline."""
        with suppress(RPCError, RuntimeError):
            handle = (await self._link.client()).get_activity_handle(activity)
            await handle.cancel(rpc_timeout=RPC_TIME)

    def _request(self, call: Call) -> Request:
        tool, sent, ctx, who = self._tool, outgoing(call), Context(call), call.caller
        trace: dict[str, str] = {}
        if "opentelemetry.trace" in sys.modules:
            from opentelemetry import propagate

            propagate.inject(trace)
        return Request(
            tool=tool.name,
            version=tool.version,
            arguments=sent.claimed
            or arguments_text(call, self._host.parameters(tool), self._may_be_edited),
            seconds=tool.timeout,
            call_id=call.id,
            caller=(who.id, sorted(who.scopes), who.timezone, who.locale) if who else None,
            session_id=ctx.session_id,
            idempotency_key=ctx.idempotency_key,
            transaction_id=ctx.transaction_id,
            trace_id=ctx.trace_id,
            trace=trace,
            has_deps=ctx.deps is not None,
            has_store=self._host.store.shared,
            is_private=self._has_secrets or bool(call.secrets),
            claim=(call.entry_id, sent.job) if sent.claimed and call.entry_id else None,
        )

    async def _run(self, call: Call, activity: str, client: Client, envelope: Envelope) -> Outcome:
        handle = client.get_activity_handle(activity)
        sending = spawn(self._send(client, activity, envelope))
        watching = spawn(self._watch(call, handle))
        try:
            await asyncio.shield(sending)
            outcome = await self._outcome(call, handle, discard=not outgoing(call).has_handle)
            parcels.discard(envelope, self._host)
            return outcome
        except asyncio.CancelledError:
            stops = not (self._tool.writes or outgoing(call).has_handle)
            self._host.stragglers.keep(spawn(self._leave(sending, activity, stops)))
            raise
        except Exception as error:
            return None, self._failure(call, error)
        finally:
            watching.cancel()

    async def _send(self, client: Client, activity: str, envelope: Envelope) -> None:
        with suppress(ActivityAlreadyStartedError):  # by this request, whose answer was lost
            await client.start_activity(
                ACTIVITY,
                envelope.model_dump(exclude_defaults=True),
                id=activity,
                task_queue=self._queue,
                schedule_to_start_timeout=timedelta(seconds=self._tool.timeout),
                schedule_to_close_timeout=timedelta(seconds=self._life + 1),
                heartbeat_timeout=timedelta(seconds=self._address.heartbeat),
                id_reuse_policy=ActivityIDReusePolicy.REJECT_DUPLICATE,
                retry_policy=ONE_ATTEMPT,
                summary=self._tool.name,
                rpc_timeout=RPC_TIME,
            )

    async def _leave(self, sending: asyncio.Task[None], activity: str, stops: bool) -> None:
        """A cancellation must not overtake the request that it is for."""
        with suppress(RPCError):
            await sending
        if stops:
            await self.cancel(activity)

    async def _outcome(self, call: Call, handle: ActivityHandle[Any], discard: bool) -> Outcome:
        envelope = Envelope.model_validate(await _result(handle))
        reply = Reply.read(await parcels.unwrap(envelope, self._host))
        if discard:
            parcels.discard(envelope, self._host)
        if reply.progress:
            _report(call, reply.progress)
        if reply.kind == "refused":
            return None, _not_run(call, reply.content, reply.transient)
        return reply.outcome(call, self._return_type)

    def _failure(self, call: Call, error: Exception) -> Exception:
        cause = error.cause if isinstance(error, ActivityFailureError) else error
        if getattr(cause, "type", None) is TimeoutType.SCHEDULE_TO_START:
            return _not_run(call, f"No worker took it from the queue {self._queue!r}.", True)
        if not isinstance(error, ActivityFailureError | RPCError | StoreError):
            return error
        lost = WorkerLost(f"No reply came from the queue {self._queue!r}: {cause}")
        lost.__cause__ = error
        return lost

    async def _watch(self, call: Call, handle: ActivityHandle[Any]) -> None:
        """Passes on the worker's heartbeats, and says so if there is no worker."""
        host, sent, waited, is_taken = self._host, outgoing(call), 0.0, False
        patience = min(PATIENCE_SECONDS, self._tool.timeout / 2)
        while self._reports or not is_taken:
            await asyncio.sleep(LOOK_SECONDS)  # real time, like the worker's
            waited += LOOK_SECONDS
            is_heard = host.events.subscriptions or call.origin.on_progress or sent.has_handle
            is_late = not is_taken and waited >= patience
            if not (is_late or (self._reports and is_heard)):
                continue
            with suppress(RPCError, ValueError):
                state = await handle.describe(include_heartbeat_details=True, rpc_timeout=RPC_TIME)
                if is_late and state.run_state is PendingActivityState.SCHEDULED:
                    self._warn_of_wait(call)
                is_taken = is_taken or is_late
                for details in state.raw_info.heartbeat_details.payloads[:1]:
                    _report(call, _progress.validate_json(details.data))

    def _warn_of_wait(self, call: Call) -> None:
        call.notice("no_worker", queue=self._queue)
        if (now := self._host.clock.monotonic()) >= self._quiet_until:
            self._quiet_until = now + QUIET_SECONDS
            log.warning(
                "Calls to %s are waiting in the queue %r. Start more of `toolrail worker`.",
                self._tool.name,
                self._queue,
            )


async def _result(handle: ActivityHandle[Any]) -> Any:
    """The work goes on while Temporal restarts, so the wait does too."""
    while True:
        try:
            return await handle.result()
        except RPCError as error:
            if error.status not in _PASSING:
                raise
        except asyncio.CancelledError as error:
            if not isinstance(error.__cause__, RPCError):  # the SDK's word for a closed connection
                raise
        await asyncio.sleep(LOOK_SECONDS)


def _report(call: Call, progress: Progress) -> None:
    sent = outgoing(call)
    if progress != sent.progress:
        sent.progress = progress
        Context(call).progress(*progress)


def _not_run(call: Call, reason: str, transient: bool) -> Exception:
    if outgoing(call).claimed:  # only the ledger can tell that no other worker has it
        return WorkerLost(reason) if transient else WorkerError(reason)
    reference = faults.report(f"No worker ran {call.tool.name}", WorkerError(reason))
    message = f"{call.name} did not run: no worker could take it (reference {reference})."
    return ToolError(message, faults.TRY_LATER, retryable=transient)
