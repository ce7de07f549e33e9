"""Puts text from models and tools on a terminal, where it must stay text."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

import click

from toolrail.core.visible import visible

SHORT = 160
"""Characters shown of a result, an error or a model's words."""


def one_line(text: object, limit: int | None = SHORT) -> str:
    """Shorten, and spell out whatever could move the cursor or reorder what is shown."""
    whole = str(text)
    shown = visible(whole[:limit])
    return shown if limit is None or len(whole) <= limit else f"{shown}..."


def many_lines(text: str) -> str:
    """Like `one_line`, but whole and with its line breaks."""
    return "\n".join(one_line(line, None) for line in text.split("\n"))


def write(line: str, out: TextIO) -> None:
    """Write one line. Its styles are kept only on a terminal."""
    encoding = out.encoding or "utf-8"
    line = line.encode(encoding, "backslashreplace").decode(encoding)
    click.echo(line, out, color=out.isatty() and not os.environ.get("NO_COLOR"))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


@contextmanager
def logging_to(handler: logging.Handler, level: int) -> Iterator[None]:
    log = logging.getLogger("toolrail")
    handler.setLevel(level)
    handler.setFormatter(LogFormatter())
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


class LogFormatter(logging.Formatter):
    """A traceback may quote a model's arguments."""

    def format(self, record: logging.LogRecord) -> str:
        return many_lines(super().format(record))
