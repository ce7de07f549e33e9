"""The SDK's function tools as ours."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from agents import Agent, FunctionTool, ModelBehaviorError, RunContextWrapper
from agents.tool import set_function_tool_failure_error_function
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall
from pydantic import ValidationError
from pydantic_core import to_json

from toolrail.adapters.wrapping import Foreign, as_tools, refusal, refuse_settings, scene
from toolrail.core.context import Context
from toolrail.core.errors import DefinitionError, ToolError
from toolrail.core.result import Json
from toolrail.core.tool import Options, Tool
from toolrail.policies.approval import Approval


class Scene(NamedTuple):
    context: RunContextWrapper[Any]
    agent: Agent[Any] | None = None
    calls: Sequence[ResponseFunctionToolCall] = ()


def wrap(tools: Iterable[FunctionTool], /, **options: Options) -> list[Tool[..., Any]]:
    """Make tools for an `Engine` from the SDK's. `options` are those of `@tool`, by tool name."""
    return as_tools(map(_foreign, tools), options)


def _foreign(original: FunctionTool) -> Foreign:
    if not isinstance(original, FunctionTool):
        raise DefinitionError(f"wrap() takes tools made by @function_tool, got {original!r:.80}.")
    refuse_settings(
        original.name,
        "Use scopes, a Rule or a Check in its place.",
        is_enabled=original.is_enabled is not True,
        tool_input_guardrails=original.tool_input_guardrails,
        tool_output_guardrails=original.tool_output_guardrails,
    )
    # It needs the run's own settings, and its agent may pause the run.
    refuse_settings(original.name, "Give it to the agent unwrapped.", agent=original._is_agent_tool)
    # Its failures and its timeout become the engine's, which knows what they mean for a write.
    tool = set_function_tool_failure_error_function(copy.copy(original), None)
    tool.timeout_seconds = None

    async def run(arguments: Json, id: str) -> Any:
        text = to_json(arguments).decode()
        context, agent, calls = _here()
        if not (isinstance(context, ToolContext) and context.tool_call_id == id):
            call = next((call for call in calls if call.call_id == id), None)
            context = ToolContext.from_agent_context(
                context, id, call, agent, tool_name=tool.name, tool_arguments=text
            )
        try:
            return await tool.on_invoke_tool(context, text)
        except ModelBehaviorError as error:
            if not str(error).startswith(f"Invalid JSON input for tool {tool.name}"):
                raise  # not its arguments, so the tool had started
            cause = error.__cause__
            why = refusal(cause) if isinstance(cause, ValidationError) else None
            raise ToolError(why or "Its arguments were refused.") from error

    schema, timeout = tool.params_json_schema, original.timeout_seconds
    if tool.strict_json_schema:
        schema = _relaxed(schema)
    return Foreign(tool.name, tool.description, schema, run, _approval(tool), timeout)


def _relaxed(schema: Json) -> Json:
    """A strict schema requires even what has a default, and drops the default if that is None.

    The tool's own validation still refuses a call that lacks something with no default.
    """

    def is_optional(field: Json) -> bool:
        return "default" in field or {"type": "null"} in field.get("anyOf", ())

    fields, relaxed = schema.get("properties", {}), dict(schema)
    if "required" in schema:
        relaxed["required"] = [n for n in schema["required"] if not is_optional(fields.get(n, {}))]
    if "$defs" in schema:
        relaxed["$defs"] = {name: _relaxed(each) for name, each in schema["$defs"].items()}
    return relaxed


def _approval(tool: FunctionTool) -> Approval | None:
    needs_approval = tool.needs_approval
    if isinstance(needs_approval, bool):
        return Approval() if needs_approval else None

    def when(arguments: Json, ctx: Context) -> Any:
        return needs_approval(_here().context, arguments, ctx._call.id)

    return Approval(when)


def _here() -> Scene:
    return scene(Scene) or Scene(RunContextWrapper(None))
