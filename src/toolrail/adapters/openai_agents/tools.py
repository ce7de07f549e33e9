"""The SDK's function tools as ours."""

import copy
import json
from collections.abc import Iterable
from typing import Any

from agents import FunctionTool, ModelBehaviorError, RunContextWrapper
from agents.tool import set_function_tool_failure_error_function
from agents.tool_context import ToolContext
from pydantic import ValidationError

from toolrail.adapters.wrapping import Foreign, as_tools, refusal, refuse_settings, scene
from toolrail.core.context import Context
from toolrail.core.errors import DefinitionError, ToolError
from toolrail.core.result import Json
from toolrail.core.tool import Options, Tool
from toolrail.policies.approval import Approval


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
    # Its failures and its timeout become the engine's, which knows what they mean for a write.
    tool = set_function_tool_failure_error_function(copy.copy(original), None)
    tool.timeout_seconds = None

    async def run(arguments: Json, id: str) -> Any:
        text = json.dumps(arguments)
        context = _run_context()
        if not (isinstance(context, ToolContext) and context.tool_call_id == id):
            context = ToolContext.from_agent_context(
                context, id, tool_name=tool.name, tool_arguments=text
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
    return Foreign(tool.name, tool.description, schema, run, _approval(tool), timeout)


def _approval(tool: FunctionTool) -> Approval | None:
    needs_approval = tool.needs_approval
    if isinstance(needs_approval, bool):
        return Approval() if needs_approval else None

    def when(arguments: Json, ctx: Context) -> Any:
        return needs_approval(_run_context(), arguments, ctx._call.id)

    return Approval(when)


def _run_context() -> RunContextWrapper[Any]:
    return scene(RunContextWrapper) or RunContextWrapper(None)
