"""What happened when a case was played."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from toolrail.core.result import Json, Result
from toolrail.core.tool import Tool


@dataclass(slots=True)
class Made:
    """One call."""

    tool: str
    arguments: Json
    """After repair or, if they were refused, as sent."""
    result: Result
    round: int
    """Counted from 1."""
    by_model: bool = True
    """False for `find_tools`, a plan itself (its steps count), and a call that a policy made."""
    private: tuple[Any, ...] = ()
    """The values in its arguments that came from private entries."""
    unread: str = ""
    """The arguments as sent, if they could not be read."""


@dataclass(slots=True)
class Attempt:
    calls: list[Made]
    """In the order in which the model wrote them. The steps of a plan follow it."""
    answer: str
    status: str
    """That of the agent's last run, or why the model failed."""
    rounds: int
    seconds: float
    tokens: int
    cost: float | None
    """The model's and the tools'. None if neither has a price."""
    tools: Mapping[str, Tool[..., Any]]
    defaults: Mapping[str, Json]
    """The default arguments of each tool that was called."""
    turns_left: int = 0
    """Recorded turns with calls that were not played, as the run ended before them."""
