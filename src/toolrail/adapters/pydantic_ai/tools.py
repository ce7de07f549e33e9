"""pydantic-ai's function tools as ours."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import FunctionToolset, ModelRetry, RunContext, ToolReturn
from pydantic_ai import Tool as NativeTool
from pydantic_ai.exceptions import ToolFailed
from pydantic_core import to_json

from toolrail.adapters.wrapping import Foreign, as_tools, refusal, refuse_settings, scene
from toolrail.core.errors import ToolError
from toolrail.core.result import Json
from toolrail.core.tool import Options, Tool
from toolrail.policies.approval import Approval


@dataclass
class Scene:
    contexts: dict[str, RunContext[Any]] = field(default_factory=dict)
    returns: dict[str, ToolReturn[Any]] = field(default_factory=dict)
    """Those that hold more than a value."""

    def context(self, name: str, id: str) -> RunContext[Any]:
        """A call that a plan or code has made borrows that of its turn."""
        return self.contexts.get(id) or replace(
            next(iter(self.contexts.values())), tool_name=name, tool_call_id=id
        )


def wrap(
    tools: FunctionToolset[Any] | Iterable[NativeTool[Any] | Callable[..., Any]],
    /,
    **options: Options,
) -> list[Tool[..., Any]]:
    """Make tools for an `Engine` from pydantic-ai's. `options` are those of `@tool`, by name."""
    toolset = tools if isinstance(tools, FunctionToolset) else FunctionToolset(list(tools))
    return as_tools((_foreign(tool, toolset.timeout) for tool in toolset.tools.values()), options)


def _foreign(tool: NativeTool[Any], usual_timeout: float | None) -> Foreign:
    refuse_settings(tool.name, "Use scopes or a Rule in its place.", prepare=tool.prepare)
    schema = tool.function_schema
    check = schema.adapt_args_validator(tool.args_validator)

    async def run(arguments: Json, id: str) -> Any:
        here = scene(Scene)
        ctx: Any = here and here.context(tool.name, id)
        try:
            values = schema.validator.validate_json(
                to_json(arguments), context=ctx and ctx.validation_context
            )
        except ValidationError as error:
            raise ToolError(refusal(error)) from error
        try:
            if check is not None and inspect.isawaitable(checking := check(ctx, **values)):
                await checking
            value = await schema.call(values, ctx)
        except (ModelRetry, ToolFailed) as error:
            raise ToolError(error.message) from error
        if not isinstance(value, ToolReturn):
            return value
        if here is not None:
            here.returns[id] = value
        return value.return_value

    approval = Approval() if tool.requires_approval else None
    timeout = tool.timeout or usual_timeout
    return Foreign(tool.name, tool.description or "", schema.json_schema, run, approval, timeout)
