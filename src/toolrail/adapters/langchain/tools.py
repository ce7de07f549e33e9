"""LangChain's tools as ours, and ours as LangChain sees them."""

import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakSet

from jiter import from_json
from langchain_core.messages import ToolCall, ToolMessage, convert_to_messages
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command
from pydantic import BaseModel, ValidationError

from toolrail.adapters.outcome import Answer
from toolrail.adapters.wrapping import Foreign, as_tools, refusal, refuse_settings, scene
from toolrail.core.errors import ToolError
from toolrail.core.result import Json
from toolrail.core.tool import Options, Tool

CLEARED = "This call has yet to run."

SELF_REPORTING: WeakSet[Tool[..., Any]] = WeakSet()
"""The wrapped tools that tell LangChain's callbacks of their calls themselves."""


@dataclass
class Scene:
    runtime: ToolRuntime[Any, Any]
    commands: dict[str, Command[Any]] = field(default_factory=dict)
    artifacts: dict[str, Any] = field(default_factory=dict)

    def replies(self, id: str, name: str, answer: Answer) -> list[ToolMessage | Command[Any]]:
        """A call's message, and the update to the graph that its tool returned."""
        if not answer.ok:
            return [ToolMessage(answer.text, tool_call_id=id, name=name, status="error")]
        artifact = self.artifacts.get(id)
        message = ToolMessage(answer.text, tool_call_id=id, name=name, artifact=artifact)
        own = self.commands.get(id)
        replies: list[ToolMessage | Command[Any]] = [] if own and _reply_in(own, id) else [message]
        for maker, command in self.commands.items():
            if maker == id:
                replies.append(_with_reply(command, id, message))
            elif maker.startswith(f"{id}."):  # a step of its plan, which the history does not hold
                replies.append(_with_reply(command, maker, None))
        return replies


class Declared(BaseTool):
    """Declares one of our tools. A call that reaches it has passed all middleware."""

    def invoke(self, input: Any, config: Any = None, **_: Any) -> ToolMessage:
        return ToolMessage(CLEARED, tool_call_id=input["id"], artifact=Cleared(input))

    async def ainvoke(self, input: Any, config: Any = None, **_: Any) -> ToolMessage:
        return self.invoke(input)

    def _run(self, *_: Any, **__: Any) -> Any:
        raise TypeError(f"{self.name} runs only through its toolrail engine.")


@dataclass(frozen=True)
class Cleared:
    call: ToolCall
    """With whatever edits the middleware has made."""


def wrap(
    tools: Iterable[BaseTool | Callable[..., Any]], /, **options: Options
) -> list[Tool[..., Any]]:
    """Make tools for an `Engine` from LangChain's. `options` are those of `@tool`, by tool name."""
    node = ToolNode(list(tools))
    originals = node.tools_by_name.values()
    made = as_tools((_foreign(tool, node) for tool in originals), options)
    SELF_REPORTING.update(
        tool for tool, original in zip(made, originals, strict=True) if not _is_plain(original)
    )
    return made


def _is_plain(tool: BaseTool) -> bool:
    """An async function with nothing around it, so that it can skip the cost of `ainvoke`."""
    if type(tool) is not StructuredTool or tool.coroutine is None:
        return False
    parameters = inspect.signature(tool.coroutine).parameters.values()
    wants_more = any(p.name == "callbacks" or "Config" in str(p.annotation) for p in parameters)
    return not (wants_more or tool.callbacks or tool.response_format != "content")


def _foreign(tool: Any, node: ToolNode) -> Foreign:
    is_plain = _is_plain(tool)
    needs_graph = not is_plain or inspect.signature(tool.coroutine).parameters.keys() - tool.args

    async def run(arguments: Json, id: str) -> Any:
        call = ToolCall(name=tool.name, args=arguments, id=id, type="tool_call")
        config = None
        if (here := scene(Scene)) is not None and needs_graph:
            config = {key: value for key, value in here.runtime.config.items() if key != "run_id"}
            call = node._inject_tool_args(call, replace(here.runtime, tool_call_id=id))
        try:
            if is_plain:
                positional, named = tool._to_args_and_kwargs(dict(call["args"]), id)
                output = await tool.coroutine(*positional, **named)
            else:
                output = await tool.ainvoke(call, config)
        except ToolException as error:
            raise ToolError(str(error)) from error
        except ValidationError as error:
            if error.title != getattr(tool.args_schema, "__name__", None):
                raise  # not its arguments, so the tool had started
            raise ToolError(refusal(error)) from error
        return _value(output, id, here)

    schema = tool.tool_call_schema
    if isinstance(schema, type) and issubclass(schema, BaseModel) and tool.args_schema:
        schema = schema.model_json_schema()
    elif not isinstance(schema, dict):
        schema = convert_to_openai_tool(tool)["function"]["parameters"]
    parameters = {key: value for key, value in schema.items() if key != "description"}
    refuse_settings(tool.name, "Give it to the agent unwrapped.", return_direct=tool.return_direct)
    return Foreign(tool.name, tool.description, parameters, run)


def _value(output: Any, id: str, here: Scene | None) -> Any:
    if isinstance(output, Command):
        if here is not None:
            here.commands[id] = output
        output = _reply_in(output, id)
    if not isinstance(output, ToolMessage):
        return output
    if output.status == "error":
        raise ToolError(output.text)
    if here is not None:
        here.artifacts[id] = output.artifact
    if isinstance(text := output.content, str) and text.startswith(("{", "[")):
        with suppress(ValueError):  # LangChain has already written the value as JSON
            return from_json(text.encode())
    return output.content


def _reply_in(command: Command[Any], id: str) -> Any:
    messages = command.update.get("messages", ()) if isinstance(command.update, dict) else ()
    return next((each for each in convert_to_messages(messages) if _answers(each, id)), None)


def _with_reply(command: Command[Any], id: str, reply: ToolMessage | None) -> Command[Any]:
    if not isinstance(command.update, dict) or _reply_in(command, id) is None:
        return command
    messages = (
        reply if _answers(each, id) else each
        for each in convert_to_messages(command.update["messages"])
    )
    return replace(command, update={**command.update, "messages": list(filter(None, messages))})


def _answers(message: object, id: str) -> bool:
    return isinstance(message, ToolMessage) and message.tool_call_id == id
