"""A read's good answers in Redis, as JSON. Nothing that comes from there is unpickled."""

from base64 import b64decode, b64encode
from typing import Any

from jiter import from_json
from pydantic_core import to_json

from toolrail.core.call import Call
from toolrail.core.result import Image, Result
from toolrail.core.tool import Tool
from toolrail.policies.answers import Answers, Keeping
from toolrail.policies.shared.visit import hidden, named
from toolrail.results.data import parse
from toolrail.results.media import Attachment, with_bytes
from toolrail.results.return_type import ReturnType
from toolrail.store.redis.link import Op

LONGEST_RUN = 3600
"""Seconds. The answer of a run that takes longer than this and its timeouts may not be kept."""


def epoch_of(name: str) -> str:
    """One for all the versions of a tool, and for all its tables."""
    return f"epoch|{name}"


def epoch_life(tool: Tool[..., Any]) -> float:
    return (LONGEST_RUN + 3 * tool.timeout) * 1000


class Table:
    def __init__(self, settings: Keeping, local: Answers, tool: Tool[..., Any]) -> None:
        self._key = local.key
        self._shared = settings.shared
        self._return_type = ReturnType(tool)
        # The description keeps apart the namesakes of applications that share a prefix.
        kind = hidden(tool.description, settings.key and settings.key.text, float(settings.ttl))
        self.spec = (
            f"{type(settings).__name__.lower()}|{named(tool)}|{kind[:12]}",
            epoch_of(tool.name),
            settings.ttl * 1000,
            settings.max_entries,
            settings.max_characters,
        )

    def entry(self, call: Call) -> str:
        origin = call.origin
        viewer = None if self._shared else (origin.owner, sorted(origin.scopes))
        return hidden(viewer, self._key(call)[-1])

    def put(self, entry: str, ticket: Any, result: Result) -> Op:
        extras = to_json([result.notes, list(map(_packed, result.images))])
        blob = b"%b\n%b" % (extras, result.content.encode(errors="surrogatepass"))
        return "put", self.spec, entry, ticket["epoch"], ticket["began"], blob

    def answer(self, call: Call, found: Any) -> Result:
        extras, _, text = found["blob"].partition(b"\n")
        notes, packed = from_json(extras)
        content, images = text.decode(errors="surrogatepass"), tuple(map(_unpacked, packed))
        value = with_bytes(parse(content), images) if images else self._return_type.load(content)
        result = call.answer(value, content)
        result.notes, result.images = tuple(notes), images
        return result


def _packed(image: Image) -> list[Any]:
    data = b64encode(image.data).decode()
    if isinstance(image, Attachment):
        return [data, image.media_type, image.handle, isinstance(image.source, Image)]
    return [data, image.media_type, None, True]


def _unpacked(fields: list[Any]) -> Image:
    text, media_type, handle, is_image = fields
    image = Image(b64decode(text), media_type)
    if handle is None:
        return image
    attachment = Attachment(image if is_image else image.data)
    attachment.handle = handle
    attachment.take()  # that handle is the first caller's
    return attachment
