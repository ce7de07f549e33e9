"""What the model reads of a result."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from toolrail.core.call import Call, Policy
from toolrail.core.errors import DefinitionError
from toolrail.core.result import Result
from toolrail.core.tool import Tool
from toolrail.policies.base import After, BuiltIn, Host, Stage
from toolrail.policies.ranges import bad_setting, check_count

LEAST_CHARACTERS = 200
"""Enough for a handle, a note and a mark of what was left out."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Shape(BuiltIn):
    """Changes `result.content`, never `result.value`.

    An engine's and a tool's are merged: `hidden` and `key_fields` add up, and for each other
    setting the tool's wins.

    Args:
        fields: Show only these paths.
        hidden: Paths that the model never sees, at whatever depth they start.
        key_fields: Paths that are kept when a result is cut or summarised.
        max_items: The most that any list shows.
        max_characters: Replaces `Limits.result_characters`.
        summary: A template, or a function of the visible JSON data and a `Context`, whose text
            replaces the result. Beside `max_characters`, it replaces only longer results.
    """

    stage = Stage.SHAPE
    stacks = True

    fields: Sequence[str] = ()
    hidden: Sequence[str] = ()
    key_fields: Sequence[str] = ()
    max_items: int | None = None
    max_characters: int | None = None
    summary: str | Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        for name in ("fields", "hidden", "key_fields"):
            if getattr(self, name) != ():
                from toolrail.results.paths import checked

                vars(self)[name] = checked(f"Shape({name}=)", getattr(self, name))
        for name, least in (("max_items", 1), ("max_characters", LEAST_CHARACTERS)):
            if getattr(self, name) is not None:
                check_count(self, name, least)
        if isinstance(self.summary, str):
            from toolrail.results.summary import check_template

            check_template(self.summary)
        elif not (self.summary is None or callable(self.summary)):
            raise bad_setting(self, "summary", "a template or a function")

    def attach(self, tool: Tool[..., Any], host: Host) -> Policy | None:
        # Each listed Shape only adds its settings. The default one applies them all, once.
        listed = shapes_of(tool, host)
        if self is not DEFAULT_SHAPE:
            if not answers_for_itself(tool):
                listed.append(self)
            return None
        limit = host.limits.result_characters
        if limit < LEAST_CHARACTERS:
            raise DefinitionError(
                f"Limits.result_characters is {limit}. Give {LEAST_CHARACTERS} or more."
            )

        if tool.version and len(host.versions_of(tool.name)) > 1:
            limit = 0  # no short cut: another version's stored result may have fields to hide

        def shape(call: Call, result: Result) -> Result | Awaitable[Result]:
            if len(result.content) <= limit and not (
                listed
                or result.notes
                or result.images
                or result.degraded
                or result.earlier
                or call.private
            ):
                return result
            from toolrail.policies.shaping import Shaper

            shaper = host.shared((Shaper, tool), lambda: Shaper(listed, host))
            return shaper.shape(call, result, shaper.room)

        return After(shape)


def shapes_of(tool: Tool[..., Any], host: Host) -> list[Shape]:
    """The engine's, then the tool's own. The list is whole once the engine is made."""
    return host.shared((Shape, tool), list)


def answers_for_itself(tool: Tool[..., Any]) -> bool:
    """It comes with toolrail, so what the engine says of all tools' results is not meant for it."""
    return READS_BACK in tool.policies or OWN_ANSWER in tool.policies


DEFAULT_SHAPE = Shape()
WITHHELD = Shape()
"""Among a tool's shapes: its whole result is private."""
OWN_ANSWER = Shape()
"""Marks a built-in tool whose result is the engine's own."""
READS_BACK = Shape()
"""Marks the tool that reads kept results. Its pages are shaped already, so no setting applies."""
