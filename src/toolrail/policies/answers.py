"""Earlier answers of a read, kept for `Cache` and `Fallback` and dropped by `Invalidate`."""

import copy
import pickle
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from itertools import count
from typing import Any, ClassVar, NamedTuple

from jiter import from_json

from toolrail.core.call import Call
from toolrail.core.result import Result
from toolrail.core.template import Template
from toolrail.core.tool import Tool
from toolrail.policies.base import BuiltIn, Host
from toolrail.policies.fitting import argument_names, misfit, unless_own_result, unless_read
from toolrail.policies.ranges import check_count, check_duration

MAX_ENTRIES = 10_000
MAX_CHARACTERS = 32_000_000

Key = tuple[Hashable, Hashable, str | bytes]
"""Who may see the answer, the tool's version, and the arguments."""


def viewer(call: Call) -> Hashable:
    """Scopes count, so that a caller who has lost one is not shown what it once let them see."""
    return call.origin.owner, call.origin.scopes


def adopt(call: Call, other: Result, value: Any) -> Result:
    """Answer `call` as another call was answered."""
    result = call.answer(value, other.content)
    result.error, result.degraded = other.error, other.degraded
    result.images, result.notes = other.images, other.notes
    return result


class Snapshot:
    """A result as it was, whatever is later done to it or to the copies made from it."""

    # Thousands are kept, and each object in them lengthens the garbage collector's pauses.
    __slots__ = ("_content", "_frozen", "_marks", "_thaw", "size")

    def __init__(self, result: Result) -> None:
        self._content = result.content
        self._marks = result.error, result.degraded, result.images, result.notes
        self._thaw, self._frozen, value_size = _freeze(result.value, result.content)
        images = sum(len(image.data) for image in result.images)
        self.size = max(value_size, len(result.content) + images)

    def answer(self, call: Call) -> Result:
        result = call.answer(self._thaw(self._frozen), self._content)
        result.error, result.degraded, result.images, result.notes = self._marks
        return result


def _freeze(value: Any, content: str) -> tuple[Callable[[Any], Any], Any, int]:
    """The quickest faithful way to make copies of `value`, what from, and the bytes it holds."""
    with suppress(Exception):  # a local class, for one
        frozen = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        pickle.loads(frozen)
        return pickle.loads, frozen, len(frozen)
    with suppress(Exception):  # it holds a lock or a connection
        return copy.deepcopy, copy.deepcopy(value), 0
    return _from_text, content, 0


def _from_text(content: str) -> Any:
    return from_json(content.encode())


class Keeping(BuiltIn):
    """The settings of a policy that keeps answers."""

    danger: ClassVar[str]
    """What would go wrong on a write."""

    def __init__(
        self,
        ttl: float,
        *,
        key: str | None = None,
        shared: bool = False,
        max_entries: int = MAX_ENTRIES,
        max_characters: int = MAX_CHARACTERS,
    ) -> None:
        self.ttl = ttl
        self.key = None if key is None else Template(key)
        self.shared = shared
        self.max_entries = max_entries
        self.max_characters = max_characters
        check_duration(self, "ttl")
        check_count(self, "max_entries")
        check_count(self, "max_characters")

    def unfit(self, tool: Tool[..., Any]) -> str | None:
        return unless_read(tool, self.danger) or unless_own_result(tool)


class _Entry(NamedTuple):
    snapshot: Snapshot
    size: int
    ticket: int
    stored: float


class Answers:
    """One tool's good answers, least recently used first.

    Each run takes a ticket before it starts. That tells which of two answers is the newer, and
    whether a write has ended since the run began.
    """

    def __init__(self, settings: Keeping, tool: Tool[..., Any], host: Host) -> None:
        self._settings = settings
        self._version = tool.version
        self._canonical = host.parameters(tool).canonical
        self._clock = host.clock
        self._entries: OrderedDict[Key, _Entry] = OrderedDict()
        self._size = 0
        self._cleared_at = 0
        self._tickets = count(1)
        self.lock = threading.RLock()

    def key(self, call: Call) -> Key:
        template, canonical = self._settings.key, self._canonical
        text = template.key(call.arguments, canonical) if template else canonical(call.arguments)
        return None if self._settings.shared else viewer(call), self._version, text

    def ticket(self) -> int:
        with self.lock:
            return next(self._tickets)

    def is_current(self, ticket: int) -> bool:
        return ticket > self._cleared_at

    def get(self, key: Key) -> tuple[Snapshot, float] | None:
        """The answer, and its age in seconds."""
        with self.lock:
            entry = self._entries.get(key)
            if entry is None:
                return None
            age = self._clock.monotonic() - entry.stored
            if age >= self._settings.ttl:
                self._drop(key)
                return None
            self._entries.move_to_end(key)
        return entry.snapshot, age

    def put(self, key: Key, snapshot: Snapshot, ticket: int) -> None:
        settings, entries = self._settings, self._entries
        size = snapshot.size + len(key[-1])
        with self.lock:
            if not self.is_current(ticket):
                return
            if key in entries:
                if entries[key].ticket > ticket:
                    return
                self._drop(key)
            if size > settings.max_characters:
                return
            entries[key] = _Entry(snapshot, size, ticket, self._clock.monotonic())
            self._size += size
            while len(entries) > settings.max_entries or self._size > settings.max_characters:
                self._drop(next(iter(entries)))

    def clear(self) -> None:
        with self.lock:
            self._entries.clear()
            self._size = 0
            self._cleared_at = self.ticket()

    def _drop(self, key: Key) -> None:
        self._size -= self._entries.pop(key).size


def open_answers(settings: Keeping, tool: Tool[..., Any], host: Host) -> Answers | None:
    """A new table for `tool`, unless an engine-wide key does not fit it."""
    if settings.key and misfit(settings, tool, settings.key.missing(argument_names(tool, host))):
        return None
    answers = Answers(settings, tool, host)
    answers_of(tool.name, host).append(answers)
    return answers


def answers_of(name: str, host: Host) -> list[Answers]:
    """Every table that holds answers of the tool of this name."""
    return host.shared((Answers, name), list)
