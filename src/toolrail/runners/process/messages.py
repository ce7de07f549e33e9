"""What crosses the pipes between an engine and a worker.

Prepare  ->                 import the tool and unpack the arguments
         <-  Ready | Raised
Go       ->                 so a call that was never told to go is known not to have run
         <-  Report ...
         <-  Returned | Raised | ToolError | Unsendable
"""

import pickle
from typing import IO, Any, NamedTuple

from toolrail.core.caller import Caller


class Facts(NamedTuple):
    """What a `Context` knows."""

    parameter: str
    caller: Caller | None
    session_id: str | None
    idempotency_key: str | None
    transaction_id: str | None
    deps: bytes | str
    """Packed, or why they could not be."""


class Prepare(NamedTuple):
    name: str
    function: bytes | None
    """None if this worker has it already."""
    arguments: bytes
    facts: Facts | None
    path: list[str]
    argv: list[str]


class Ready: ...


class Go: ...


class Report(NamedTuple):
    """The tool has called this method of its `Context`."""

    method: str
    arguments: tuple[Any, ...]


class Returned(NamedTuple):
    value: bytes


class Unsendable(NamedTuple):
    """The tool returned, but its value cannot be packed."""

    traceback: str


class Raised(NamedTuple):
    """Exceptions often do not survive pickling, so only what the engine needs of one is sent."""

    traceback: str
    transient: bool = False
    retry_after: float | None = None


def send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def receive(pipe: IO[bytes]) -> object:
    """Raises `EOFError` if the other end has gone."""
    try:
        return pickle.load(pipe)
    except pickle.UnpicklingError as error:  # it went in the middle of a message
        raise EOFError from error
