"""A capability that offers an engine's tools, and sees each turn before pydantic-ai judges it."""

import copy
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from pydantic_ai import (
    AgentRunResult,
    DeferredToolRequests,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    RunContext,
    ToolCallPart,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, CombinedCapability
from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import ToolReturnPart, UserPromptPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset
from pydantic_core import to_json

from toolrail.adapters import turns
from toolrail.adapters.conversation import CallerOf, Conversation, Decision, Door, SessionOf
from toolrail.adapters.pydantic_ai.rounds import DECIDER, Rounds, last_response, turn_id_of
from toolrail.adapters.turns import STAMP, STAND_IN, Sent
from toolrail.core.result import Json
from toolrail.engine.engine import Engine


class Toolrail(AbstractCapability[Any]):
    """An engine's tools, for `Agent(capabilities=[...])`.

    Args:
        caller: A `Caller`, or a function from the run's `deps` to one. By default `deps` itself,
            if it is a `Caller`.
        session: A function from `deps` to a session id. By default the `conversation_id`.
        atomic: If a call fails, undo the writes of its turn.
    """

    _conversation: Conversation | None = None
    """That of the current step."""
    _has_prepare_model_request = False
    """Ours edits no definition, so pydantic-ai need not copy them all for each request."""

    def __init__(
        self,
        engine: Engine,
        *,
        caller: CallerOf = None,
        session: SessionOf = None,
        atomic: bool = False,
    ) -> None:
        self._door = Door(engine, caller, session, atomic)
        self._rounds = Rounds()
        self._hidden = {each["name"]: _defined(each, False) for each in self._door.functions}

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        own = copy.copy(self)
        own._rounds = Rounds()
        return own

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _WithOurs(toolset, self)  # a toolset beside it would cost each step a task group

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        parameters = request_context.model_request_parameters
        shown = [t for t in parameters.function_tools if (t.metadata or {}).get(STAMP) is not False]
        request_context.model_request_parameters = replace(parameters, function_tools=shown)
        return request_context

    async def wrap_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        handler: Callable[[ModelRequestContext], Awaitable[ModelResponse]],
    ) -> ModelResponse:
        conversation, messages = self._conversation, request_context.messages
        assert conversation is not None
        wrote = _last_write(messages, conversation)
        if wrote and (note := await _settle_denials(wrote, messages, conversation)):
            request_context.messages = [*messages, ModelRequest([UserPromptPart(note)])]
        parameters = request_context.model_request_parameters
        response = await handler(request_context)
        if wrote:
            await conversation.confirm(wrote)
        if not (calls := response.tool_calls):
            return response
        known = {tool.name for tool in (*parameters.function_tools, *parameters.output_tools)}
        if any(call.tool_name not in known for call in calls):
            known |= {*self._hidden, *ctx.tools}  # it has its own answer for those held back
        return _mended(response, calls, known)

    async def after_run(
        self, ctx: RunContext[Any], *, result: AgentRunResult[Any]
    ) -> AgentRunResult[Any]:
        if isinstance(result.output, DeferredToolRequests):
            return result
        conversation = self._conversation or self._open(ctx)
        response = last_response(messages := result.all_messages())
        calls = response and response.tool_calls
        # If an output tool ended the run, no request will show the calls beside it delivered.
        if calls and (wrote := _last_write(messages, conversation)):
            await conversation.confirm(wrote)
        answer = to_json(result.output, fallback=repr).decode() if calls else str(result.output)
        conversation.end(answer)
        return result

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Json,
        handler: Callable[[Json], Awaitable[Any]],
    ) -> Any:
        round = self._rounds.current
        round.enter(call.tool_call_id)
        try:
            return await handler(args)
        finally:
            round.leave(call.tool_call_id)

    def _open(self, ctx: RunContext[Any]) -> Conversation:
        return self._door.open(ctx.deps, ctx.conversation_id)


class _AnyArguments:
    """Validation is the engine's, which reads the text as it was sent."""

    def validate_json(self, input: Any, **_: Any) -> Json:
        return turns.readable(input)

    validate_python = validate_json


_ANY_ARGUMENTS = _AnyArguments()


@dataclass
class _WithOurs(WrapperToolset[Any]):
    """Hidden tools are listed too, so that a call to one is answered and ends no run."""

    rail: Toolrail

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        rail, tools = self.rail, dict(await self.wrapped.get_tools(ctx))
        is_new = rail._conversation is None and ctx.prompt is not None
        conversation = rail._conversation = rail._open(ctx)
        conversation.begin(lambda: ctx.prompt if isinstance(ctx.prompt, str) else None, is_new)
        offered = {each["name"]: _defined(each, True) for each in conversation.offered()}
        definitions = list((rail._hidden | offered).values())
        if ctx.root_capability is not None and _prepares_tools(ctx.root_capability):
            definitions = await ctx.root_capability.prepare_tools(ctx, definitions)
        for definition in definitions:
            if (name := definition.name) in tools:
                raise UserError(f"Both the agent and its toolrail engine have a tool {name!r}.")
            tools[name] = ToolsetTool(
                toolset=self,
                tool_def=definition,
                max_retries=ctx.max_retries,
                args_validator=_ANY_ARGUMENTS,
                args_validator_func=partial(rail._rounds.expect, name),
            )
        return tools

    async def call_tool(
        self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        if tool.args_validator is not _ANY_ARGUMENTS:
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        return await self.rail._rounds.current.answer(name, ctx, tool_args, self.rail._open)


def _prepares_tools(capability: AbstractCapability[Any]) -> bool:
    """Asking them all costs a copy of the context for each, though most have nothing to say."""
    if capability.defer_loading:
        return True
    if type(capability) is CombinedCapability:
        return any(map(_prepares_tools, capability.capabilities))
    return type(capability).prepare_tools is not AbstractCapability.prepare_tools


def _defined(function: Json, shown: bool) -> ToolDefinition:
    return ToolDefinition(
        name=function["name"],
        description=function.get("description"),
        parameters_json_schema=function["parameters"],
        metadata={STAMP: shown},
    )


def _mended(response: ModelResponse, calls: list[ToolCallPart], known: set[str]) -> ModelResponse:
    """pydantic-ai ends the run at a repeated id, and at the second call to an invented name."""
    sent = dict(turns.distinct([Sent(c.tool_call_id, c.tool_name, c.args or "") for c in calls]))
    invented = {call.id: call.name for call in sent.values() if call.name not in known}
    if not invented and [call.id for call in sent.values()] == [c.tool_call_id for c in calls]:
        return response
    parts, position = [], -1
    for each in response.parts:
        part: Any = each
        if isinstance(each, ToolCallPart):
            position += 1
            if (call := sent.get(position)) is None:
                continue
            name = STAND_IN if call.id in invented else call.name
            part = replace(part, tool_call_id=call.id, tool_name=name)
        parts.append(part)
    return replace(response, parts=parts, metadata={**(response.metadata or {}), STAMP: invented})


def _last_write(messages: list[ModelMessage], conversation: Conversation) -> str | None:
    """The id of our last turn, if it wrote. Another agent may have spoken since."""
    for message in reversed(messages):
        if isinstance(message, ModelResponse):
            names = [call.tool_name for call in message.tool_calls]
            if any(map(conversation.tool, names)):
                return turn_id_of(message) if conversation.writes(names) else None
    return None


async def _settle_denials(
    turn_id: str, messages: list[ModelMessage], conversation: Conversation
) -> str:
    """A denied call never reaches its toolset, so its approval may still be open."""
    reasons: dict[str, Decision] = {}
    for message in reversed(messages):
        if isinstance(message, ModelResponse):
            break
        for part in message.parts:
            if isinstance(part, ToolReturnPart) and part.outcome == "denied":
                reasons[part.tool_call_id] = Decision(False, DECIDER, str(part.content))
    if not reasons:
        return ""
    return await conversation.settle(turn_id, lambda call: reasons.get(call.id))
