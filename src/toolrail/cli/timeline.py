"""A live, readable account of an engine's events."""

import asyncio
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self, TextIO

from click import style

from toolrail.cli.terminal import one_line, write
from toolrail.core.clock import Clock
from toolrail.core.events import Done, Event, Notice, Preparing, Progress, Running
from toolrail.core.result import Result
from toolrail.core.tasks import Signal
from toolrail.engine.engine import Engine

TITLE_WIDTH = 24
STATUS_WIDTH = 10

Row = tuple[str, str, str]
"""A status, its colour, and the detail."""


@dataclass(eq=False)
class _Aside(Event):
    """Queued with the engine's events, so that it keeps its place among them."""

    act: Callable[[], None]


class Timeline:
    """Use as `async with engine, Timeline(engine) as timeline`.

    Lines are written on a thread, so a slow terminal never delays a call.
    """

    def __init__(self, engine: Engine, out: TextIO | None = None, clock: Clock | None = None):
        self._engine = engine
        self._out = out or sys.stdout
        self._clock = clock or Clock()
        self._start = self._clock.now()
        self._broken: OSError | None = None

    async def __aenter__(self) -> Self:
        self._listener = self._engine.subscribe(self._show)
        self._ended = self._listener.finished.wait()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._listener.close()
        await self.flush()

    def heading(self, text: str) -> None:
        """Begin a section. Elapsed time starts again from zero."""
        self.restart()
        self._queue(lambda: self._write("\n" + style(one_line(text, None), bold=True)))

    def restart(self) -> None:
        now = self._clock.now()

        def begin() -> None:
            self._start = now

        self._queue(begin)

    def say(self, who: str, text: str) -> None:
        """Add a line of your own, after every event so far."""
        now = self._clock.now()
        self._queue(lambda: self._write_row(now, who, one_line(text, None)))

    async def flush(self) -> None:
        """Wait until all is written. Raises the `OSError`, if any, that writing met."""
        written = Signal()
        self._queue(written.set)
        await asyncio.wait([written.wait(), self._ended], return_when=asyncio.FIRST_COMPLETED)
        if self._broken:
            raise self._broken

    def _queue(self, act: Callable[[], None]) -> None:
        self._listener.offer(_Aside("", "", "", None, 0, act), "")

    def _show(self, event: Event) -> None:
        if isinstance(event, _Aside):
            event.act()
        for status, colour, detail in _rows(event):
            padded = one_line(status).ljust(STATUS_WIDTH if detail else 0)
            text = f"{style(padded, fg=colour)} {one_line(detail)}".rstrip()
            self._write_row(event.at, event.title, text)

    def _write_row(self, at: float, who: str, text: str) -> None:
        elapsed = style(f"{max(at - self._start, 0):6.2f}s", dim=True)
        self._write(f"{elapsed}  {one_line(who, TITLE_WIDTH):{TITLE_WIDTH}} {text}")

    def _write(self, line: str) -> None:
        try:
            write(line, self._out)
        except OSError as error:
            self._broken = error


def _rows(event: Event) -> Iterator[Row]:
    match event:
        case Preparing():
            yield "preparing", "bright_black", ""
        case Running(attempt=attempt):
            yield "running", "cyan", f"attempt {attempt}" if attempt > 1 else ""
        case Progress(message=message, done=done, total=total):
            amount = "" if done is None else f"{done}" if total is None else f"{done}/{total}"
            yield "progress", "cyan", f"{amount} {message or ''}".strip()
        case Notice(kind=kind, details=details):
            pairs = (f"{name}={_rounded(value)}" for name, value in details.items())
            yield kind, "yellow", " ".join(pairs)
        case Done(result=result):
            yield from _result_rows(result)


def _result_rows(result: Result) -> Iterator[Row]:
    if result.repairs:
        yield "repaired", "yellow", ", ".join(result.repairs)
    if result.error:
        yield result.error.code, "red", result.error.message
    elif result.replayed or result.degraded:
        yield "replayed" if result.replayed else "degraded", "yellow", result.content
    else:
        yield "done", "green", result.content


def _rounded(value: object) -> object:
    return round(value, 2) if isinstance(value, float) else value
