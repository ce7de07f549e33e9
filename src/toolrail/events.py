"""The events that `Engine.events` and `Engine.subscribe` deliver."""

from toolrail.core.events import (
    Done,
    Event,
    ModelTurn,
    Notice,
    Preparing,
    Progress,
    RunEnded,
    RunEvent,
    Running,
    RunStarted,
    ToolsOffered,
)

__all__ = [
    "Done",
    "Event",
    "ModelTurn",
    "Notice",
    "Preparing",
    "Progress",
    "RunEnded",
    "RunEvent",
    "RunStarted",
    "Running",
    "ToolsOffered",
]
