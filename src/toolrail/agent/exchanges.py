"""A history as pieces that stay or go whole."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic_core import to_json

from toolrail.agent.layouts import Asked, Layout
from toolrail.core.result import Json
from toolrail.dialects.data import plain, size

Kind = Literal["system", "prompt", "round", "answer"]

BYTES_PER_TOKEN = 3
"""Fewer than prose has, since JSON and Chinese have about this many."""
IMAGE_BYTES = 1600 * BYTES_PER_TOKEN
_IMAGE = re.compile(rb'(?:url":"data:image/[\w.+-]+;base64,|"image/[\w.+-]+","data":")[\w+/=-]+"')

NO_RESULT = (
    "Error (outcome_unknown): The conversation was interrupted before this call's result was "
    "saved. It may or may not have run, so check before you rely on it."
)


@dataclass(slots=True, eq=False)
class Exchange:
    """A prompt, an answer, or a round: the model's calls with their results."""

    kind: Kind
    messages: list[Json]
    size: int
    number: int = 0
    shrunk: bool = False

    def parts(self, layout: Layout) -> tuple[list[Json], list[tuple[Asked, Json]]]:
        """The messages that are not results, and each call with its answer."""
        others: list[Json] = []
        answers: list[Json] = []
        for message in self.messages:
            found, rest = layout.split(message)
            answers += found
            if rest is not None:
                others.append(rest)
        calls = [call for message in others for call in layout.calls(message)]
        return others, list(zip(calls, answers, strict=False))


def weigh(data: Any) -> int:
    """The bytes that a request spends on it. A picture counts as what it costs, not its length."""
    try:
        text = to_json(data, fallback=plain, bytes_mode="base64")
    except ValueError:  # a lone surrogate, or very deep nesting
        return size(data, 1 << 40)
    if len(text) < 100 or b"image/" not in text:
        return len(text)
    return len(text) + sum(IMAGE_BYTES - len(image) for image in _IMAGE.findall(text))


@dataclass(slots=True)
class Piece:
    """An exchange while it is being put together."""

    kind: Kind
    messages: list[Json]
    calls: list[Asked] = field(default_factory=list)
    answers: dict[int, Json] = field(default_factory=dict)
    attached: bool = False
    """This prompt came in one message with results."""

    def whole(self, layout: Layout, rest: Json | None = None) -> list[Json]:
        answers = [
            self.answers.get(position) or layout.failure(call, NO_RESULT)
            for position, call in enumerate(self.calls)
        ]
        return self.messages + layout.join(answers, rest) if answers else self.messages


def as_dicts(messages: Iterable[Any]) -> list[Json]:
    found = [message if type(message) is dict else plain(message) for message in messages]
    if not all(isinstance(message, dict) for message in found):
        raise TypeError("A history is a list of messages, as dicts or SDK objects.")
    return found


def take_apart(messages: Sequence[Json], layout: Layout) -> list[Piece]:
    """Each result goes to the latest call of its id. One that no call waits for is dropped."""
    pieces: list[Piece] = []
    waiting: dict[str, tuple[Piece, list[int]]] = {}
    speaking: Piece | None = None
    for message in messages:
        answers, rest = layout.split(message)
        for answer in answers:
            piece, positions = waiting.get(layout.key(answer), (None, []))
            if piece is not None and positions:
                piece.answers[positions.pop(0)] = answer
        role = rest and rest.get("role", None if "type" in rest else "user")
        if rest is None or role in ("user", "system", "developer"):
            speaking = None
            if rest is not None:
                kind: Kind = "prompt" if role == "user" else "system"
                pieces.append(Piece(kind, [rest], attached=bool(answers)))
            continue
        # Only in the Responses dialect is one turn of the model several messages.
        if speaking is None or layout.dialect != "openai-responses":
            pieces.append(speaking := Piece("answer", []))
        speaking.messages.append(layout.acceptable(rest))
        for call in layout.calls(rest):
            if call.key not in waiting or waiting[call.key][0] is not speaking:
                waiting[call.key] = speaking, []
            waiting[call.key][1].append(len(speaking.calls))
            speaking.calls.append(call)
            speaking.kind = "round"
    for piece in pieces:  # reasoning is refused without the item that followed it
        while piece.messages and piece.messages[-1].get("type") == "reasoning":
            piece.messages.pop()
    return [piece for piece in pieces if piece.messages]


def exchanges_of(messages: Sequence[Json], layout: Layout) -> list[Exchange]:
    wholes = ((piece.kind, piece.whole(layout)) for piece in take_apart(messages, layout))
    return [Exchange(kind, whole, weigh(whole)) for kind, whole in wholes]
