"""A large catalog as two tools: one to search it, and one to call what was found."""

from typing import cast

from toolrail.core.caller import Caller
from toolrail.core.result import Failure, Json, Result
from toolrail.engine.catalog import Catalog
from toolrail.engine.route import Route
from toolrail.engine.runtime import Runtime

NAME = "call_tool"
CALL_TOOL: Json = {
    "name": NAME,
    "title": "Call tool",
    "description": "Call a tool that find_tools has found.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "name": {"type": "string", "description": "The tool's name."},
            "arguments": {
                "type": "object",
                "description": "Its arguments, as its parameters describe them.",
                "additionalProperties": True,
            },
        },
        "required": ["name"],
        "additionalProperties": False,
    },
    "annotations": {
        "readOnlyHint": False,
        "destructiveHint": True,
        "idempotentHint": False,
        "openWorldHint": True,
    },
}
MISUSED = (
    f'{NAME} did not run: it takes just "name" and "arguments". Put all of the tool\'s own '
    'arguments inside "arguments".'
)


def always_shown(runtime: Runtime, catalog: Catalog, caller: Caller) -> list[Route]:
    """`find_tools`, then the tools that are pinned or that no search would find."""
    finder = runtime.finder
    find = finder.lend(catalog)
    names = catalog.usable([*finder.pinned, *finder.built_in], caller.scopes)
    routes = (cast(Route, catalog.get(name)) for name in names if name != NAME)
    return [find, *(route for route in routes if route is not find)]


def unwrap(sent: Json) -> tuple[str, object] | Result:
    """The name and arguments of the inner call, or a refusal."""
    name, arguments = sent.get("name"), sent.get("arguments")
    if isinstance(name, str) and sent.keys() <= {"name", "arguments"}:
        return name, {} if arguments is None else arguments
    result = Result(NAME, "", None, None, f"Error (invalid_arguments): {MISUSED}")
    result.error = Failure("invalid_arguments", MISUSED)
    return result
