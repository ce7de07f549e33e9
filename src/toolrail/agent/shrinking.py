"""Cuts a result down to its key facts and a handle.

It works on the text that the model was shown, so a hidden field cannot come back.
"""

from typing import Any

from toolrail.agent.layouts import ERROR, Asked
from toolrail.builtins.results import read_result
from toolrail.core.call import Call
from toolrail.engine.session import Session
from toolrail.policies.keeping import JSON, Whole, keep
from toolrail.policies.shape import READS_BACK, shapes_of
from toolrail.results import paths
from toolrail.results.cut import cut
from toolrail.results.data import dump, parse
from toolrail.results.envelope import Envelope, clip
from toolrail.results.media import HANDLE, new_handle

SHRUNK_CHARACTERS = 400
LINE_CHARACTERS = 200
ARGUMENT_CHARACTERS = 120
SHRUNK = "Shrunk to save room."
_ENVELOPE_KEYS = {"degraded", "note", "handle", "result"}


class Shrinker:
    """With no session there is nowhere to keep the whole, and no tool's key fields are known."""

    def __init__(self, session: Session | None) -> None:
        self._session = session

    async def shrink(self, call: Asked, text: str, room: int) -> str:
        if len(text) <= room:
            return text
        if text.startswith(ERROR):
            return clip(text, room)
        data, outer = _unwrapped(parse(text))
        envelope = Envelope(room, outer.get("degraded") is True, [SHRUNK])
        envelope.handle = outer.get("handle") or await self._keep(text)
        if "handle" in outer:
            envelope.notes.append("It had been cut before, so its counts are too low.")
        if envelope.handle and (reader := self._reader()):
            envelope.notes.append(f"For the rest, call {reader} with the handle.")
        if outer.get("degraded") and (why := str(outer.get("note", ""))):
            envelope.notes = [why] if why.startswith(SHRUNK) else [*envelope.notes, why]
        return envelope.around_cut(*self._facts(call, data))

    def line(self, call: Asked, text: str) -> str:
        """A call and the gist of its result, on one line."""
        arguments = parse(call.arguments) if isinstance(call.arguments, str) else call.arguments
        if text.startswith(ERROR):
            gist = cut(text, LINE_CHARACTERS)
        else:
            data, outer = _unwrapped(parse(text))
            data, key_fields = self._facts(call, data)
            gist = cut(data, LINE_CHARACTERS, key_fields)
            gist += " (degraded)" if outer.get("degraded") else ""
        return f"{dump(call.name)[1:-1]}({cut(arguments, ARGUMENT_CHARACTERS)}) gave {gist}"

    def is_write(self, call: Asked) -> bool:
        if self._session is None:
            return False
        return self._session._runtime.catalog.find(call.name).ordered

    def _facts(self, call: Asked, data: Any) -> tuple[Any, list[paths.Steps]]:
        """The data with its small fields first, and the tool's key fields, which precede those."""
        if isinstance(data, dict):
            data = dict(sorted(data.items(), key=lambda item: _is_bulky(item[1])))
        if self._session is None:
            return data, []
        runtime = self._session._runtime
        catalog = runtime.catalog_for(self._session._origin)
        shapes = shapes_of(catalog.find(call.name).tool, runtime) if catalog.has(call.name) else ()
        return data, [paths.split(path) for shape in shapes for path in shape.key_fields]

    async def _keep(self, text: str) -> str | None:
        if self._session is None or self._session._origin.dry_run:
            return None
        whole = Whole(new_handle(), JSON, text)
        call = Call(None, read_result.name, read_result, None, self._session._origin)
        return whole.handle if await keep([whole], call, self._session._runtime) else None

    def _reader(self) -> str | None:
        if self._session is None:
            return None
        runtime, scopes = self._session._runtime, self._session._origin.scopes
        readers = runtime.shared(
            READS_BACK, lambda: [t for t in runtime.tools.values() if READS_BACK in t.policies]
        )
        return next((tool.name for tool in readers if tool.scopes <= scopes), None)


def _unwrapped(data: Any) -> tuple[Any, dict[str, Any]]:
    """The value, and what the engine wrote around it."""
    if isinstance(data, dict) and {"note", "result"} <= data.keys() <= _ENVELOPE_KEYS:
        handle = data.get("handle")
        if HANDLE.fullmatch(dump(handle)) or (handle is None and data.get("degraded") is True):
            return data["result"], data
    return data, {}


def _is_bulky(value: Any) -> bool:
    return isinstance(value, list | dict) or (isinstance(value, str) and len(value) > 80)
