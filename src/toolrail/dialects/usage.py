"""What a turn took: its tokens, and how sure the model was of each."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from toolrail.core.result import Json
from toolrail.dialects.data import fields, items, string


class Usage(NamedTuple):
    """Tokens, counted alike for every provider."""

    input: int = 0
    """The whole prompt, cached tokens included."""
    output: int = 0
    """Reasoning included."""
    cached: int = 0
    """The part of `input` that was read from the provider's cache."""

    @property
    def total(self) -> int:
        return self.input + self.output

    def __add__(self, other: "Usage") -> "Usage":  # type: ignore[override]
        return Usage(
            self.input + other.input, self.output + other.output, self.cached + other.cached
        )


def count(holder: Any, *keys: str) -> int:
    """The sum of those fields that are counts."""
    own = fields(holder)
    return sum(value for key in keys if type(value := own.get(key)) is int and value > 0)


def openai_usage(usage: Json, input: str, output: str) -> Usage:
    read, written = count(usage, input), count(usage, output)
    reasoning = count(usage.get(f"{output}_details"), "reasoning_tokens")
    if read + written + reasoning == usage.get("total_tokens"):  # xAI counts reasoning apart
        written += reasoning
    cached = count(usage.get(f"{input}_details"), "cached_tokens")
    return Usage(read, written, cached or count(usage, "prompt_cache_hit_tokens", "cached_tokens"))


def token_logprobs(entries: Any, key: str = "logprob") -> Iterable[tuple[str, float]]:
    for entry in map(fields, items(entries)):
        if type(value := entry.get(key)) in (int, float):
            yield string(entry.get("token")), value  # type: ignore[misc]
