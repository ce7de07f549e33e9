from __future__ import annotations

import functools
import socket
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest

from tests.arguments.support import from_function, refusal
from toolrail.core.context import Context
from toolrail.core.errors import DefinitionError


def find(city: str, days: int = 1) -> Undefined:  # noqa: F821
    """Find a room."""


@functools.wraps(find)
def decorated(*args, **kwargs): ...


class Desk:
    async def find(self, city: str, days: int = 1):
        """Find a room."""

    __call__ = find


def with_database(database, city: str, days: int = 1, *, key: str):
    """Find a room."""


@pytest.mark.parametrize(
    "function",
    [find, decorated, Desk().find, Desk(), functools.partial(with_database, None, key="secret")],
)
def test_kinds_of_callable(function):
    parameters = from_function(function)
    assert parameters.description == "Find a room."
    assert list(parameters.schema["properties"]) == ["city", "days"]
    assert parameters.check('{"city": "Bergen"}')[0] == {"city": "Bergen", "days": 1}


def test_types_local_to_an_enclosing_function():
    class Spot(TypedDict):
        x: int

    @dataclass
    class Route:
        spots: list[Spot]

    def walk(route: Route): ...

    values = from_function(walk).check({"route": {"spots": [{"x": 1}]}})[0]
    assert values == {"route": Route([{"x": 1}])}


@pytest.mark.parametrize(
    "annotation", [Context, "Context | None", Annotated[Context, "note"], "unimported.Context"]
)
def test_context_is_hidden_and_cannot_be_sent(annotation):
    def act(ctx, n: int): ...

    act.__annotations__["ctx"] = annotation
    parameters = from_function(act)
    assert (parameters.context_name, list(parameters.schema["properties"])) == ("ctx", ["n"])
    assert refusal(parameters, {"n": 1, "ctx": None}).fields == ("ctx",)


def starred(*cities: str): ...
def double_starred(**options: str): ...
def positional(city: str, /): ...
def untyped(city): ...
def opaque(n: int, link: socket.socket): ...
def callback(n: int, then: Callable[[], None]): ...
def lazy(items: Iterable[int]): ...
def unresolvable(room: Undefined): ...  # noqa: F821
def two_contexts(a: Context, b: Context): ...
async def generator():
    yield


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (starred, r"'\*cities'.*Name each"),
        (double_starred, r"'\*\*options'.*from_schema"),
        (positional, "'city' is positional-only.*Remove"),
        (untyped, "'city' has no type hint"),
        (opaque, "'link' has no JSON form"),
        (callback, "'then' has no JSON form"),
        (lazy, "'items'.*use a list"),
        (unresolvable, "'room' cannot be resolved.*Undefined"),
        (two_contexts, "'a' and 'b'"),
        (generator, "generator.*Return a list"),
        (Desk.find, "not bound.*instance"),
    ],
)
def test_unusable_signatures_name_the_fix(function, words):
    with pytest.raises(DefinitionError, match=f"^Tool 'sample': .*{words}"):
        from_function(function)
