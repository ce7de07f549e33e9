"""A compiled tool: the whole path that each of its calls takes."""

import asyncio
import copy
from collections.abc import Awaitable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from jiter import from_json

from toolrail.arguments import Parameters
from toolrail.arguments.parameters import LongJob
from toolrail.core import faults
from toolrail.core.call import Call, Handler
from toolrail.core.errors import Refusal
from toolrail.core.result import Json, Result
from toolrail.core.tool import Tool
from toolrail.engine import chain, eager
from toolrail.policies.base import BuiltIn, LedgerSetting, Stage, container_of
from toolrail.runners import runner_for
from toolrail.runners.attempt import Attempt, unknown

if TYPE_CHECKING:
    from toolrail.engine.runtime import Runtime

CUT_OFF = (
    "the response ended before this call was whole. Call it again, with shorter arguments "
    "or fewer calls at once."
)


class Route:
    dry_run = False
    contains = False
    """It makes other calls."""
    waits = False
    """It never starts before its turn is whole."""

    def __init__(
        self,
        tool: Tool[..., Any],
        policies: list[object],
        parameters: Parameters,
        context_name: str | None,
        runtime: "Runtime",
    ) -> None:
        self.tool = tool
        self.parameters = parameters
        self._policies = policies
        self.ordered = tool.writes or any(isinstance(policy, LedgerSetting) for policy in policies)
        """Its calls wait for all before them and hold all after them."""
        self._events, self._monotonic = runtime.events, runtime.clock.monotonic
        runtime.events.declared[tool.name, tool.version] = (tool, parameters, policies)
        links = [*chain.attach(policies, tool, runtime), (Stage.VALIDATE, self._validate)]
        self.ledger = None
        if self.ordered:
            from toolrail.policies.ledger import Ledger

            self.ledger = Ledger(tool, policies, parameters, runtime)
            links += self.ledger.links
        if runtime.resources is not None:
            links.append((Stage.RESOURCES, runtime.resources.policy))
        customised = any(stage is Stage.CUSTOM for stage, _ in links)
        self.steppable = eager.NEEDED and not customised
        self._finish, between, check = chain.in_order(links)
        attempt = Attempt(
            runner_for(tool, context_name, runtime),
            _copied_arguments if customised else self._fresh_arguments,
            check,
            runtime,
        )
        self._handler = chain.compose(between, attempt.run)
        self._parts = (links, policies, runtime)
        if chain.has_dry_run(policies):
            self._leave_out_the_tool()

    @cached_property
    def dry(self) -> "Route":
        """The same route for dry runs."""
        twin = copy.copy(self)
        twin._leave_out_the_tool()
        return twin

    def description(self, offered: Mapping[str, "Route"]) -> str:
        """What the model reads, given the tools that it is offered."""
        container = container_of(self.tool) if self.contains else None
        more = container.describe(offered, self._parts[2]) if container else ""
        return f"{self.parameters.description}\n\n{more}" if more else self.parameters.description

    def offered_schema(self) -> Json:
        schema = self.parameters.schema
        for policy in self._policies:
            if isinstance(policy, BuiltIn):
                schema = policy.offer(schema)
        return schema

    async def run(self, call: Call) -> Result:
        """Answer the call. Only cancellation raises."""
        began = self._monotonic() if self._events.watched else None
        try:
            if self.tool.scopes <= call.origin.scopes:
                result: Any = await self._handler(call)
                if self._finish is not None:
                    result = self._finish(call, result)
                    if not isinstance(result, Result):
                        result = await result
            else:
                result = await self._deny(call)
        except asyncio.CancelledError:
            _report_cancelled(call, began)
            raise
        except Exception as error:
            result = _policy_failed(call, error)
        if self._events.watched:
            call.finish(result, began)
        return result  # type: ignore[no-any-return]

    def _leave_out_the_tool(self) -> None:
        from toolrail.policies.dry_run import Harmless, StandIn

        if any(isinstance(policy, Harmless) for policy in self._policies):
            return
        links, policies, runtime = self._parts
        stand_in = StandIn(self.tool, policies, runtime)
        self.dry_run, self.ordered = True, False
        self._finish, between, _ = chain.in_order(stand_in.links(links))
        self._handler = chain.compose(between, stand_in.run)

    def _deny(self, call: Call) -> Awaitable[Result]:
        watchers = [policy for stage, policy in self._parts[0] if stage is Stage.DEBUG]
        return chain.compose(watchers, _denied)(call)

    def _validate(self, call: Call, proceed: Handler) -> Awaitable[Result]:
        if call.cut:
            return _now(call.refuse("truncated", CUT_OFF))
        if call.debug and call.raw is not call.sent:
            call.notice("rewritten", arguments=call.raw)
        try:
            call.arguments, call.arguments_json, repairs = self.parameters.check(call.raw, True)
        except Refusal as refusal:
            return _now(_refused(call, refusal))
        except LongJob:
            return self._validate_on_thread(call, proceed)
        if repairs:
            call.repairs += repairs
        if call.debug:
            _report_valid(call)
        return proceed(call)

    async def _validate_on_thread(self, call: Call, proceed: Handler) -> Result:
        try:
            checked = await asyncio.to_thread(self.parameters.check, call.raw)
        except Refusal as refusal:
            return _refused(call, refusal)
        call.arguments, call.arguments_json, repairs = checked
        call.repairs += repairs
        if call.debug:
            _report_valid(call)
        return await proceed(call)

    def _fresh_arguments(self, call: Call) -> Json:
        """A retry must not see what an earlier attempt did to its lists and models."""
        if not call.attempts or call.arguments_json is None:
            return call.arguments
        fresh = self.parameters.check(call.arguments_json)[0]
        sent = from_json(call.arguments_json.encode())
        return {name: (fresh if name in sent else call.arguments)[name] for name in fresh}


def _copied_arguments(call: Call) -> Json:
    """A user's policy may have edited the arguments, so they cannot be read again from the text."""
    return copy.deepcopy(call.arguments)


def _report_valid(call: Call) -> None:
    arguments = from_json((call.arguments_json or "{}").encode())  # the tool may change its own
    call.notice("validated", arguments=arguments, repairs=call.repairs)


def _refused(call: Call, refusal: Refusal) -> Result:
    if call.debug:
        call.notice("invalid", fields=refusal.fields, reason=refusal.message)
    return call.refuse_for(refusal)


async def _denied(call: Call) -> Result:
    if call.debug:
        call.notice("denied", missing_scopes=sorted(call.tool.scopes - call.origin.scopes))
    return call.refuse("denied", "this user may not use it. Do not call it again.")


def _report_cancelled(call: Call, began: float | None) -> None:
    call.finish(call.fail("cancelled", f"The caller stopped waiting for {call.name}."), began)


def _policy_failed(call: Call, error: Exception) -> Result:
    reference = faults.report(f"A policy of {call.tool.name} raised", error, call)
    call.mark("exception", {"error": error, "reference": reference})
    problem = f"met an internal error (reference {reference})"
    if call.tool.writes and call.attempts:
        result = unknown(call, problem, reference=reference)
    else:
        advice = "Try another way or tell the user."
        result = call.fail("failed", f"{call.name} {problem}. {advice}", reference=reference)
    if call.trace is not None:
        call.notice("policy_failed", exception=error)
        result.debug = call.trace
    return result


async def _now(result: Result) -> Result:
    return result
