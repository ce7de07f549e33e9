"""Publishes a part of a tool's result for the session's later calls."""

from typing import Any

from toolrail.core.call import Call, Handler, Policy
from toolrail.core.errors import DefinitionError
from toolrail.core.remembered import Remembered, checked_ttl, entry_name, offer
from toolrail.core.result import Result
from toolrail.core.tool import Tool
from toolrail.policies.base import BuiltIn, Host, Stage
from toolrail.policies.shape import WITHHELD, Shape, shapes_of
from toolrail.results import paths
from toolrail.results.data import dump
from toolrail.results.references import Path, exact, follow, read_path


class Remember(BuiltIn):
    """After a success, `{ctx_NAME}` stands for the result, or for the part of it at `path`.

    Args:
        ttl: Seconds that it lasts. By default, as long as the session.
        private: The model can pass it on, and never reads it. So it is for a hidden field.
        priority: Where tools disagree in one turn, the highest wins.
    """

    stage = Stage.PUBLISH
    stacks = True

    def __init__(
        self,
        name: str,
        path: str = "",
        *,
        ttl: float | None = None,
        private: bool = False,
        priority: float = 0,
    ) -> None:
        try:
            self.name, self.ttl = entry_name(name), checked_ttl(ttl)
        except ValueError as error:
            raise DefinitionError(f"Remember: {error}") from None
        if not isinstance(priority, int | float):
            raise DefinitionError(f"Remember has priority={priority!r}. Give a number.")
        self.path = checked_path("Remember", path)
        self.private = private
        self.priority = priority

    def attach(self, tool: Tool[..., Any], host: Host) -> Policy:
        keys = ".".join(step for step in self.path if isinstance(step, str))
        if self.private:
            shapes_of(tool, host).append(Shape(hidden=[keys]) if keys else WITHHELD)

        async def remember(call: Call, proceed: Handler) -> Result:
            result = await proceed(call)
            if found := part_of(call, result, self.path, host):
                text, is_hidden = found
                private = self.private or is_hidden
                offer(call, Remembered(self.name, text, self.ttl, private, self.priority))
            return result

        return remember


def checked_path(owner: str, text: str) -> Path:
    path = read_path(text) if isinstance(text, str) else None
    if path is None:
        raise DefinitionError(f"{owner} has the path {text!r}. Write it like 'items[0].id'.")
    return path


def visible(text: str, tool: Tool[..., Any], host: Host) -> Any:
    """A result as JSON data, without its hidden fields."""
    shapes = shapes_of(tool, host)
    if WITHHELD in shapes:
        return None
    data = exact(text)
    if hidden := [paths.split(path) for shape in shapes for path in shape.hidden]:
        paths.remove(data, hidden)
    return data


def part_of(call: Call, result: Result, path: Path, host: Host) -> tuple[str, bool] | None:
    """The JSON text at `path` of a good result, and whether the model may not read it."""
    if result.error is not None:
        return None
    try:
        if WITHHELD not in shapes_of(call.tool, host):
            return dump(follow(visible(result.content, call.tool, host), path)), False
    except LookupError:
        pass
    try:
        return dump(follow(exact(result.content), path)), True
    except LookupError:
        call.notice("nothing_to_publish")
        return None
