"""The tool by which a model reads a result that it was shown only a part of."""

import asyncio
from base64 import b64decode
from typing import Annotated, Any, cast

from pydantic import Field

from toolrail.core.context import Context
from toolrail.core.errors import ToolError
from toolrail.core.result import Image
from toolrail.core.tool import tool
from toolrail.policies.base import Host
from toolrail.policies.keeping import JSON
from toolrail.policies.shape import READS_BACK
from toolrail.results import pages
from toolrail.results.data import dump, parse
from toolrail.results.media import is_sendable
from toolrail.store import sessions
from toolrail.store.records import Kept

INLINE_CHARACTERS = 200_000
"""A longer value is read on a thread, so that other calls go on meanwhile."""


@tool(effect="read", policies=[READS_BACK])
async def read_result(
    ctx: Context,
    handle: Annotated[str, Field(max_length=100)],
    path: Annotated[str, Field(max_length=2000)] = "",
    search: Annotated[str, Field(max_length=200)] = "",
    offset: Annotated[int, Field(ge=0)] = 0,
    limit: Annotated[int | None, Field(ge=1)] = None,
) -> Any:
    """Read more of an earlier tool result that was cut, summarised or given as a handle.

    Args:
        handle: The handle that came with that result.
        path: A JMESPath expression that selects within its "result". Leave out for all of it.
        search: Plain text to look for. Gives the path of each match.
        offset: The first item, key, character or match to show, counted from 0.
        limit: The most to show. Leave out for as many as fit.
    """
    origin = ctx._call.origin
    host = cast(Host, origin.services)
    kept = await host.store.run(
        origin.conversation, False, sessions.fetch, handle, origin.owner, host.clock.now()
    )
    if kept is None:
        raise ToolError(
            "That handle is unknown or has expired.",
            "Copy it exactly. If the result came from a read, you can call that tool again.",
        )
    request = (kept, path, search, offset, limit, host.limits.result_characters)
    if len(kept.text) <= INLINE_CHARACTERS:
        return _read(*request)
    return await asyncio.to_thread(_read, *request)


def _read(kept: Kept, path: str, search: str, offset: int, limit: int | None, room: int) -> Any:
    value, head = _open(kept)
    if isinstance(value, Image):
        return value
    if path.strip():
        from toolrail.results.select import select

        value, path, plain, warning = select(value, path)
        if search and not plain:
            raise ToolError("With search, the path may hold only keys and indexes.")
        if warning and len(dump(warning)) < room // 8:
            head["warning"] = warning
    room -= len(dump(head)) if head else 0
    if search:
        return head | pages.matches(value, path.strip(), search, offset, limit, room)
    return head | pages.page(value, path.strip(), offset, limit, room)


def _open(kept: Kept) -> tuple[Any, dict[str, str]]:
    """The kept value, and what the model must know to read it."""
    if kept.media_type == JSON:
        return parse(kept.text), {}
    image = Image(b64decode(kept.text), kept.media_type)
    if is_sendable(image):
        return image, {}
    try:
        return image.data.decode(), {}
    except UnicodeDecodeError:
        return kept.text, {"encoding": "base64"}
