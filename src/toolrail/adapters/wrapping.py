"""Makes tools of a framework's own, whichever framework that is."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from toolrail.adapters.conversation import SCENE
from toolrail.core.context import Context
from toolrail.core.errors import DefinitionError
from toolrail.core.result import Json
from toolrail.core.tool import Options, Tool
from toolrail.policies.approval import Approval

T = TypeVar("T")


class Foreign(NamedTuple):
    """A framework's tool. `run` takes the validated arguments and the call's id."""

    name: str
    description: str
    parameters: Json
    run: Callable[[Json, str], Awaitable[Any]]
    approval: Approval | None = None
    """What the framework's own approval setting amounts to."""
    timeout: float | None = None


def as_tools(foreign: Iterable[Foreign], options: Mapping[str, Options]) -> list[Tool[..., Any]]:
    listed = list(foreign)
    names = [tool.name for tool in listed]
    for name, given in options.items():
        if name not in names:
            raise DefinitionError(
                f"wrap() has options for {name!r}, but its tools are: {', '.join(names)}."
            )
        if not isinstance(given, Mapping) or not given.keys() <= Options.__optional_keys__:
            raise DefinitionError(
                f'wrap() takes the options of @tool, as in {name}={{"effect": "write"}}, '
                f"got {given!r:.80}."
            )
    return [_as_tool(tool, options.get(tool.name, {})) for tool in listed]


def scene(kind: type[T]) -> T | None:
    """None if the tool was called from outside its framework."""
    found = SCENE.get()
    return found if isinstance(found, kind) else None


def refuse_settings(tool: str, advice: str, **settings: object) -> None:
    """A guard that would no longer be consulted must not be dropped in silence."""
    for name, value in settings.items():
        if value:
            raise DefinitionError(f"Tool {tool!r} cannot be wrapped with its {name}. {advice}")


def refusal(error: ValidationError) -> str:
    """What a tool's own validators have against its arguments, without the values."""
    faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
    return f"Its arguments were refused. {'; '.join(faults)}"


def _as_tool(foreign: Foreign, given: Options) -> Tool[..., Any]:
    async def handler(toolrail_context: Context, **arguments: Any) -> Any:
        return await foreign.run(arguments, toolrail_context._call.id)

    policies = list(given.get("policies", ()))
    if foreign.approval and not any(isinstance(policy, Approval) for policy in policies):
        policies.append(foreign.approval)
    options: Options = {
        "name": foreign.name,
        "description": foreign.description,
        "timeout": foreign.timeout,
        **given,
        "policies": policies,
    }
    return Tool.from_schema(handler, parameters={"properties": {}, **foreign.parameters}, **options)
