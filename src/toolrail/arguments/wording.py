"""Puts problems into a few lines for the model, whatever the size of what it sent."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from jiter import to_json

from toolrail.arguments.parsing import Path
from toolrail.core.errors import Refusal

MAX_SHOWN = 8
MAX_COUNTED = 1000
_MAX_LISTED = 12
_MAX_VALUE = 60
_MAX_PATH = 120
_MAX_FAULT = 500
_SENTENCE_ENDS = tuple(".!?。\uff01\uff1f")


class Problem(NamedTuple):
    path: Path
    fault: str
    """Continues a sentence that begins with the field's name."""
    by_developer: bool = False
    """The tool's developer chose the words, so the field's own message does not replace them."""


def refusal(problems: Sequence[Problem]) -> Refusal:
    shown = problems[:MAX_SHOWN]
    fields = tuple(dict.fromkeys(dotted(problem.path) for problem in shown if problem.path))
    if len(problems) == 1:
        message = f"{_sentence(problems[0])} Correct that and call it again."
        return Refusal("invalid_arguments", message, fields)
    lines = ["these arguments are invalid:", *(f"- {_sentence(problem)}" for problem in shown)]
    if more := len(problems) - len(shown):
        lines.append(f"- and {'at least ' if len(problems) >= MAX_COUNTED else ''}{more} more.")
    lines.append("Correct them and call it again.")
    return Refusal("invalid_arguments", "\n".join(lines), fields)


def _sentence(problem: Problem) -> str:
    """All that the model reads about one field."""
    return sentence(f"{name(problem.path)} {_clip(problem.fault, _MAX_FAULT)}")


def sentence(text: str) -> str:
    return text if text.endswith(_SENTENCE_ENDS) else f"{text}."


def dotted(path: Path) -> str:
    return _clip(".".join(_clip(str(step), _MAX_VALUE) for step in path), _MAX_PATH)


def name(path: Path) -> str:
    return repr(dotted(path)) if path else "the arguments"


def show(value: Any) -> str:
    """A value as JSON, if it is short. Containers are never echoed: models copy bad shapes."""
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list):
        return f"an array of length {len(value)}"
    if isinstance(value, str):
        return to_json(_clip(value, _MAX_VALUE)).decode()
    return _clip(to_json(value).decode(), _MAX_VALUE)


def listing(values: Sequence[Any], conjunction: str) -> str:
    words = [_clip(to_json(value).decode(), _MAX_VALUE) for value in values[:_MAX_LISTED]]
    if len(values) > _MAX_LISTED:
        words.append(f"{len(values) - _MAX_LISTED} more")
    *most, last = words
    return f"{', '.join(most)} {conjunction} {last}" if most else last


def _clip(text: str, length: int) -> str:
    """Cut out the middle: the end of a path or a fault matters as much as its start."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-(length // 2) :]}"
