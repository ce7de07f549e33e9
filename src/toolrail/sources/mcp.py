"""Tools from an MCP server."""

import asyncio
import functools
import os
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from toolrail.arguments import compile_parameters
from toolrail.core.errors import DefinitionError
from toolrail.core.limits import Limits
from toolrail.core.result import Json
from toolrail.core.tool import Options, Tool
from toolrail.dialects.export.keywords import walk
from toolrail.policies.check import Check

# The SDK is slow to import, and is an extra.
if TYPE_CHECKING:
    from mcp import types

    from toolrail.runners.mcp.connection import Connection

P = ParamSpec("P")
T = TypeVar("T")


async def load_mcp(
    server: str | Sequence[str | os.PathLike[str]],
    *,
    prefix: str = "",
    trusted: bool = False,
    headers: Mapping[str, str] | None = None,
    env: Mapping[str, str] | None = None,
    only: Iterable[str] | None = None,
    options: Mapping[str, Options] | None = None,
    connect_timeout: float = 30,
) -> list[Tool[..., Any]]:
    """Connect to an MCP server and list its tools. The connection closes with their engine.

    Args:
        server: A URL, or the command that starts it, as one string or a list of words.
        prefix: Goes before each name, as in "github_".
        trusted: Believe its read-only and idempotent hints. Otherwise every tool is a write.
        headers: For a URL: sent with every request.
        env: For a command: added to the few variables that it inherits, such as PATH.
        only: The server's names for the tools to take. Patterns such as "get_*" work.
        options: For each such name or pattern, options of `@tool`. Later entries win.
        connect_timeout: Seconds for connecting, and again for listing.

    Raises:
        DefinitionError: The server is out of reach, or has no tool of a name that was given.
    """
    from toolrail.runners.mcp.connection import Connection
    from toolrail.runners.mcp.endpoint import Endpoint

    connection = Connection(Endpoint(server, headers or {}, env or {}), connect_timeout)
    patterns = None if only is None else [only] if isinstance(only, str) else list(only)
    try:
        listed = await connection.list_tools()
        _check_names([*(patterns or ()), *(options or ())], [entry.name for entry in listed])
        tools: dict[str, Tool[..., Any]] = {}
        for entry in listed:
            if patterns is None or any(_matches(entry.name, pattern) for pattern in patterns):
                chosen = _declared(entry, prefix, trusted)
                for pattern, given in (options or {}).items():
                    chosen.update(given if _matches(entry.name, pattern) else {})
                if tool := _tool(connection, entry, chosen):
                    tools.setdefault(entry.name, tool)  # pages may overlap
        return list(tools.values())
    except BaseException:
        await connection.aclose()
        raise


def _blocking(load: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    @functools.wraps(load)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        with ThreadPoolExecutor(1) as thread:  # this one may already have a loop
            return thread.submit(asyncio.run, load(*args, **kwargs)).result()

    return wrapper


load_mcp_sync = _blocking(load_mcp)


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _check_names(patterns: list[str], names: list[str]) -> None:
    for pattern in patterns:
        if not any(_matches(name, pattern) for name in names):
            near = get_close_matches(pattern, names, 5, 0)
            raise DefinitionError(
                f"The MCP server has no tool {pattern!r}. Use its own names, without the prefix. "
                f"The nearest are: {', '.join(near) or 'none'}."
            )


def _declared(entry: "types.Tool", prefix: str, trusted: bool) -> Options:
    hints = entry.annotations
    reads = bool(trusted and hints and hints.read_only_hint)
    return {
        "name": prefix + entry.name,
        "title": entry.title or (hints.title if hints else None),
        "description": entry.description or "",
        "effect": "read" if reads else "write",
        "idempotent": bool(trusted and hints and hints.idempotent_hint and not reads),
    }


def _tool(connection: "Connection", entry: "types.Tool", chosen: Options) -> Tool[..., Any] | None:
    from toolrail.runners.mcp.handler import ATTACHMENTS, McpHandler
    from toolrail.runners.mcp.listing import report_skipped

    handler, policies = McpHandler(connection, entry.name), list(chosen.get("policies", ()))
    try:
        compile_parameters(Tool(handler, name=entry.name, parameters=entry.input_schema), Limits())
        if entry.output_schema and not any(isinstance(policy, Check) for policy in policies):
            policies.append(_output_check(entry.output_schema, ATTACHMENTS))
    except DefinitionError as error:
        report_skipped(entry.name, str(error).removeprefix(f"Tool {entry.name!r}: "))
        return None
    chosen["policies"] = policies
    return Tool.from_schema(handler, parameters=entry.input_schema, **chosen)


def _output_check(schema: Json, extra_key: str) -> Check:
    Check(schema=schema)  # only a valid schema can be walked
    for node in walk(schema):
        node.pop("format", None)  # servers do not hold to it: a "date-time" often has no zone
    if schema.get("additionalProperties", True) is not True:
        schema.setdefault("patternProperties", {})[f"^{extra_key}$"] = True
    return Check(schema=schema)
