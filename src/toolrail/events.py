"""The events that `Engine.events` and `Engine.subscribe` deliver."""

from toolrail.core.events import Done, Event, Notice, Preparing, Progress, Running

__all__ = ["Done", "Event", "Notice", "Preparing", "Progress", "Running"]
