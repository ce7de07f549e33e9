"""What an exporter is."""

import math
from collections.abc import Awaitable, Callable
from typing import Protocol

from toolrail.core.clock import Clock
from toolrail.core.errors import DefinitionError
from toolrail.core.events import Events
from toolrail.observe.observer import Observer


class Host(Protocol):
    """What an exporter needs of its engine."""

    clock: Clock
    events: Events

    def on_close(self, close: Callable[[], Awaitable[object]]) -> None: ...


class Exporter:
    """Settings, for `Engine(export=[...])`. Several engines may share them."""

    def start(self, observer: Observer, host: Host) -> None:
        raise NotImplementedError


def checked_seconds(name: str, value: float) -> float:
    if not (isinstance(value, int | float) and 0 < value < math.inf):
        raise DefinitionError(f"{name} is seconds above zero, got {value!r:.80}.")
    return value
