"""What every model is: a request in, a response that `Session.respond` reads out."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Literal

from toolrail import dialects
from toolrail.core.errors import DefinitionError
from toolrail.core.limits import Limits
from toolrail.core.result import Json
from toolrail.dialects import Dialect, Reader, Usage
from toolrail.models.errors import ModelError

Response = AsyncGenerator[Json, None] | Json
"""A stream of the provider's events, or a whole body."""

_LIMITS = Limits()


@dataclass(slots=True)
class Request:
    """One question to a model. `messages` and `tools` are in the model's dialect."""

    messages: Sequence[Json]
    tools: Sequence[Json] = ()
    system: str = ""
    tool_choice: Literal["auto", "none", "required"] = "auto"
    max_tokens: int | None = None
    temperature: float | None = None
    logprobs: bool = False
    """Ask for each token's log-probability. Anthropic has none."""


@dataclass(frozen=True)
class Prices:
    """For a million tokens, in any currency. Cached input costs as other input unless given."""

    input: float
    output: float
    cached: float | None = None

    def __post_init__(self) -> None:
        for name, price in vars(self).items():
            if price is not None and not price >= 0:
                raise DefinitionError(f"Prices.{name} must be zero or more, got {price!r}.")

    def cost(self, usage: Usage) -> float:
        cached = self.input if self.cached is None else self.cached
        fresh = max(usage.input - usage.cached, 0)
        return (fresh * self.input + usage.cached * cached + usage.output * self.output) / 1e6


class Model(ABC):
    """Make one with `connect`, or subclass this for a client of your own."""

    name: str
    dialect: Dialect
    prices: Prices | None = None

    @abstractmethod
    def stream(self, request: Request) -> Response:
        """The response, for `Session.respond`. Reading it may raise `ModelError`."""

    async def complete(self, request: Request) -> Reader:
        """The whole response, read but not run: see its `text`, `calls` and `usage`.

        Raises:
            ModelError: The provider failed.
        """
        response = self.stream(request)
        if isinstance(response, dict):
            reader = dialects.read(response, self.dialect, _LIMITS)
        else:
            reader = dialects.empty_reader(self.dialect, _LIMITS)
            async with aclosing(response):
                async for event in response:
                    reader.feed(event)
            reader.close()
        if reader.error:
            raise ModelError("unavailable", f"{self.name} failed: {reader.error}")
        return reader

    def user_message(self, text: str) -> Json:
        return dialects.empty_reader(self.dialect, _LIMITS).user_message(text)

    def cost(self, usage: Usage | None) -> float | None:
        """None unless both the prices and the usage are known."""
        return None if self.prices is None or usage is None else self.prices.cost(usage)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"
