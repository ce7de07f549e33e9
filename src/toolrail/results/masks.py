"""Takes private values back out of a text, where a tool or a message has echoed them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from os.path import commonprefix
from typing import Any

from toolrail.core.call import Call
from toolrail.core.result import Result
from toolrail.results.data import dump
from toolrail.results.references import exact

Secrets = Sequence[tuple[str, Any]]
"""Each private value, after the text that is shown in its place."""

SHORTEST = 4
"""A shorter value would match by chance, so it is masked only where it stands alone."""
HEAD = 12
"""A message may cut a value short, so this much of its start is enough to know it by."""
SEARCHED = 500
"""Past this many parts of the values, the rest are masked only where they stand alone."""


class Masks:
    def __init__(self, secrets: Secrets) -> None:
        self._whole: dict[str, str] = {}
        for label, value in secrets:
            for leaf in _leaves(value):
                if leaf is value or isinstance(leaf, str) or len(str(leaf)) >= SHORTEST:
                    self._whole[str(leaf)] = label
        self._whole.pop("", None)
        long = islice((text for text in self._whole if len(text) >= SHORTEST), SEARCHED)
        spellings = {
            spelling: self._whole[text]
            for text in long
            for spelling in (text, dump(text)[1:-1], repr(text)[1:-1])
        }
        self._inside = sorted(spellings.items(), key=lambda pair: -len(pair[0]))

    def in_text(self, text: str) -> str:
        for secret, label in self._inside:
            head = secret[:HEAD]
            if head in text:
                kept, done = [], 0
                while (start := text.find(head, done)) >= 0:
                    kept += [text[done:start], label]
                    echo = text[start : start + len(secret)]
                    done = start + len(commonprefix([secret, echo]))  # noqa: RUF071 (not paths)
                text = "".join(kept) + text[done:]
        return text

    def in_json(self, text: str) -> str:
        return dump(self._in_data(exact(text)))

    def _in_data(self, data: Any) -> Any:
        if type(data) is dict:
            return {self.in_text(key): self._in_data(value) for key, value in data.items()}
        if type(data) is list:
            return [self._in_data(item) for item in data]
        if data is None or type(data) is bool:
            return data
        return self._whole.get(str(data)) or (self.in_text(data) if type(data) is str else data)


def mask(text: str, secrets: Secrets) -> str:
    return Masks(secrets).in_text(text) if secrets else text


def masked(result: Result, secrets: Secrets) -> Result:
    """The result with no private value in what the model reads. Its `value` is untouched."""
    if not secrets:
        return result
    masks, error = Masks(secrets), result.error
    return result.replace(
        content=masks.in_text(result.content) if error else masks.in_json(result.content),
        error=error and replace(error, message=masks.in_text(error.message)),
        notes=tuple(map(masks.in_text, result.notes)),
        earlier=result.earlier and masked(result.earlier, secrets),
    )


def _leaves(value: Any) -> Iterator[Any]:
    if type(value) is dict or type(value) is list:
        for item in value.values() if type(value) is dict else value:
            yield from _leaves(item)
    elif value is not None and type(value) is not bool:
        yield value


def with_private(call: Call, argument: str, label: str, value: Any) -> None:
    """Note that an argument holds a private value, for which the model is shown `label`."""
    call.private += (argument,)
    call.secrets += ((label, value),)
