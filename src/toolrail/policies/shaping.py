"""Applies a tool's merged `Shape` settings to a result that cannot go out as it is."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from toolrail.core import faults
from toolrail.core.call import Call
from toolrail.core.callbacks import invoke
from toolrail.core.context import Context
from toolrail.core.result import Failure, Image, Result
from toolrail.policies.base import Host
from toolrail.policies.keeping import JSON, Whole, keep
from toolrail.policies.shape import LEAST_CHARACTERS, READS_BACK, WITHHELD, Shape, shapes_of
from toolrail.results import paths
from toolrail.results.cut import limit_items
from toolrail.results.data import dump, parse
from toolrail.results.encode import encode
from toolrail.results.envelope import Envelope, clip
from toolrail.results.masks import masked
from toolrail.results.media import (
    HANDLE,
    Attachment,
    is_file,
    is_sendable,
    new_handle,
    rename_handles,
)
from toolrail.results.summary import fill_template

EARLIER = "\nThe earlier call's result: "
WITHHELD_WORDS = "It succeeded. The result is private."
SUMMARY_SECONDS = 30.0
MAX_ATTACHMENTS = 100
"""Any more would push a session's other kept values out."""
MAX_IMAGES = 20
"""Any more may make a provider refuse the whole request."""


class Shaper:
    def __init__(self, shapes: Sequence[Shape], host: Host) -> None:
        def nearest(setting: str) -> Shape:
            return next((s for s in reversed(shapes) if getattr(s, setting)), Shape())

        self.room = nearest("max_characters").max_characters or host.limits.result_characters
        self._host = host
        self._is_withheld = WITHHELD in shapes
        self._hidden = [paths.split(path) for shape in shapes for path in shape.hidden]
        self._key_fields = [paths.split(path) for shape in shapes for path in shape.key_fields]
        self._fields = [paths.split(path) for path in nearest("fields").fields]
        self._max_items = nearest("max_items").max_items
        self._summary = nearest("summary").summary
        self._summary_over = nearest("summary").max_characters or 0
        self._reader = next((t for t in host.tools.values() if READS_BACK in t.policies), None)

    async def shape(self, call: Call, result: Result, room: int) -> Result:
        """The result may be shared with other calls, so it is copied, never changed."""
        if call.private:
            result = masked(_without_quotes(call, result), call.secrets)
        if result.error is not None:
            return await self._shape_failure(call, result, result.error, room)
        if self._is_withheld:
            return result.replace(content=dump(WITHHELD_WORDS), images=())
        whole = _Text(result.content)
        if hidden := self._hidden + self._hidden_by_maker(call, result):
            paths.remove(whole.data, hidden)
            whole.text = dump(whole.data)
        if call.nested:
            return result.replace(content=whole.text)
        images: list[Image] = []
        if result.images:
            text, images = await self._keep_attachments(call, whole.text, result.images)
            whole = _Text(text)
        content = await self._content(call, whole, Envelope(room, result.degraded, result.notes))
        shown = [i for i in images if not isinstance(i, Attachment) or i.handle in content]
        return result.replace(
            content=content,
            images=tuple(filter(is_sendable, shown))[:MAX_IMAGES],
            files=tuple(filter(is_file, shown))[:MAX_IMAGES],
        )

    def _hidden_by_maker(self, call: Call, result: Result) -> list[paths.Steps]:
        """What another version hid stays hidden when its stored result is shown again."""
        if result.version == call.tool.version:
            return []
        maker = self._host.maker(call.tool.name, result.version)
        shapes = shapes_of(maker, self._host) if maker else ()
        return [paths.split(path) for shape in shapes for path in shape.hidden]

    async def _content(self, call: Call, whole: "_Text", envelope: Envelope) -> str:
        shown, change = whole, None
        if self._fields:
            shown = _Text.of(paths.pick(whole.data, self._fields + self._key_fields))
        if self._summary and len(shown.text) > self._summary_over:
            summary = await self._summarise(call, shown.text, self._summary)
            if summary is not None:
                shown, change = summary, "Summarised"
        if self._max_items:
            limited, shortened = limit_items(shown.data, self._max_items)
            if shortened:
                shown, change = _Text.of(limited), change or "Cut"
        if change is None and envelope.holds(len(shown.text)):
            return envelope.around(shown.text)
        if change is None:
            call.mark("result_cut", {"characters": len(whole.text)})
        envelope.notes.append(f"{change or 'Cut'} from {len(whole.text)} characters.")
        handle = new_handle()
        if await keep([Whole(handle, JSON, whole.text)], call, self._host):
            envelope.handle = handle
            if self._reader and self._reader.scopes <= call.origin.scopes:
                envelope.notes.append(f"For the rest, call {self._reader.name} with the handle.")
        key_fields = [("key_fields",)] if change == "Summarised" else self._key_fields
        return envelope.around_cut(shown.data, key_fields)

    async def _summarise(self, call: Call, text: str, summary: Any) -> "_Text | None":
        data = parse(text)  # its own copy, since a function may edit it
        beside = {}
        if self._key_fields and isinstance(data, dict | list):
            beside["key_fields"] = paths.pick(data, self._key_fields)
        try:
            if isinstance(summary, str):
                words = fill_template(summary, data)
            else:
                clock = self._host.clock
                words = await invoke(
                    summary, data, Context(call), clock=clock, seconds=SUMMARY_SECONDS, blocks=True
                )
            if not isinstance(words, str) or not words:
                raise TypeError(f"A summary must be some text, got {words!r:.80}.")
            return _Text(encode({"summary": words, **beside}))
        except Exception as error:
            reference = faults.report(f"The summary of {call.tool.name} failed", error, call)
            call.notice("summary_failed", reference=reference)
            return None

    async def _keep_attachments(
        self, call: Call, text: str, images: Sequence[Image]
    ) -> tuple[str, list[Image]]:
        """Returns the text with this call's handles, and the attachments that it names."""
        visible = set(HANDLE.findall(text))
        written = [i for i in images if isinstance(i, Attachment) and i.handle in visible]
        taken = {each.handle: each.take() for each in written[:MAX_ATTACHMENTS]}
        values = [Whole(a.handle, a.media_type, b64encode(a.data).decode()) for a in taken.values()]
        names: dict[str, str | None] = dict.fromkeys(each.handle for each in written)
        sendable: list[Image] = [i for i in images if not isinstance(i, Attachment)]
        if await keep(values, call, self._host):
            names |= {old: each.handle for old, each in taken.items()}
            sendable += taken.values()
        else:
            sendable += [Image(each.data, each.media_type) for each in taken.values()]
        return rename_handles(text, names), sendable

    async def _shape_failure(self, call: Call, result: Result, error: Failure, room: int) -> Result:
        # A user's policy may have written content of its own.
        is_usual = result.content.endswith(error.message)
        prefix = result.content.removesuffix(error.message) if is_usual else ""
        text = result.content[len(prefix) :]
        if error.code == "invalid_result":
            fields = tuple(map(self._outside_hidden, error.fields))
            for field, safe in zip(error.fields, fields, strict=True):
                text = text.replace(field, safe)
            error = replace(error, fields=fields)
        room -= len(prefix)
        earlier = result.earlier
        text = clip(" ".join([text, *result.notes]), room // 2 if earlier else room)
        if earlier:
            left = room - len(text) - len(EARLIER)
            earlier = await self.shape(call, earlier, max(left, LEAST_CHARACTERS))
            if len(earlier.content) <= left:
                text += EARLIER + earlier.content
        if is_usual:
            error = replace(error, message=text)
        return result.replace(content=prefix + text, error=error, earlier=earlier, images=())

    def _outside_hidden(self, field: str) -> str:
        steps = field.split(".")
        path = tuple(0 if step.isdecimal() else step for step in steps)
        return ".".join(steps[: len(paths.outside(path, self._hidden))])


def _without_quotes(call: Call, result: Result) -> Result:
    """A check quotes the values and keys that it refuses, and may cut or convert them."""
    error = result.error
    if error is None or error.code != "invalid_arguments":
        return result
    at_fault = [field.split(".")[0] for field in error.fields]
    private = [name for name in call.private if name in at_fault or not at_fault]
    if not private:
        return result
    names = tuple(dict.fromkeys(at_fault or private))
    reason = (
        f"these arguments do not fit its parameters: {', '.join(names)}. A private value is among "
        "them, so no more can be said."
    )
    return call.refuse("invalid_arguments", reason, fields=names)


class _Text:
    """JSON text, parsed only if that is needed."""

    def __init__(self, text: str) -> None:
        self.text = text

    @staticmethod
    def of(data: Any) -> "_Text":
        both = _Text(dump(data))
        both.data = data
        return both

    @cached_property
    def data(self) -> Any:
        return parse(self.text)
