"""LlamaIndex's tools as ours, and ours as LlamaIndex sees them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from llama_index.core.tools import AsyncBaseTool, BaseTool, FunctionTool, ToolMetadata, ToolOutput
from llama_index.core.tools.types import adapt_to_async_tool
from llama_index.core.workflow import Context
from pydantic import BaseModel

from toolrail.adapters.wrapping import Foreign, as_tools, refuse_settings, scene
from toolrail.core.errors import ToolError
from toolrail.core.result import Json
from toolrail.core.tool import Options, Tool


@dataclass
class _Metadata(ToolMetadata):
    parameters: Json = field(default_factory=dict)

    def get_parameters_dict(self) -> Json:
        return self.parameters


class Declared(AsyncBaseTool):
    """Only for a request to the model. Its calls are answered by the agent."""

    def __init__(self, function: Json) -> None:
        description, name = function.get("description", ""), function["name"]
        self._metadata = _Metadata(description, name, parameters=function["parameters"])

    @property
    def metadata(self) -> ToolMetadata:
        return self._metadata

    def call(self, *_: Any, **__: Any) -> ToolOutput:
        raise TypeError(f"{self._metadata.name} runs only through its toolrail engine.")

    async def acall(self, *_: Any, **__: Any) -> ToolOutput:
        return self.call()


def wrap(
    tools: Iterable[BaseTool | Callable[..., Any]], /, **options: Options
) -> list[Tool[..., Any]]:
    """Make tools for an `Engine` from LlamaIndex's. `options` are those of `@tool`, by name."""
    made = (t if isinstance(t, BaseTool) else FunctionTool.from_defaults(t) for t in tools)
    return as_tools((_foreign(adapt_to_async_tool(tool)) for tool in made), options)


def _foreign(tool: AsyncBaseTool) -> Foreign:
    metadata, name = tool.metadata, tool.metadata.get_name()
    refuse_settings(name, "Give it to the agent unwrapped.", return_direct=metadata.return_direct)
    context_name = tool.ctx_param_name if isinstance(tool, FunctionTool) else None

    async def run(arguments: Json, _: str) -> Any:
        if context_name is not None:
            arguments = {**arguments, context_name: scene(Context)}
        output = await tool.acall(**arguments)
        if output.is_error:
            raise output.exception or ToolError(output.content)
        # The tool's own text, unless that is only Python's way to print plain data.
        value = output.raw_output
        is_data = value is None or isinstance(value, dict | list | tuple | int | float | BaseModel)
        return value if is_data and output.content == str(value) else output.content

    return Foreign(name, metadata.description, metadata.get_parameters_dict(), run)
