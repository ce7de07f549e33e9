"""A tool: a declaration, which the engine compiles."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, Generic, Literal, ParamSpec, Self, TypedDict, TypeVar, Unpack, get_args
from typing import overload

from toolrail.core.caller import scope_set
from toolrail.core.errors import DefinitionError
from toolrail.core.result import Json

P = ParamSpec("P")
R = TypeVar("R")

Effect = Literal["pure", "read", "write"]
Place = Literal["task", "thread"]

DEFAULT_TIMEOUTS: dict[Effect | None, float] = {"pure": 5, "read": 10, "write": 30, None: 30}


class Options(TypedDict, total=False):
    title: str | None
    effect: Effect | None
    idempotent: bool
    scopes: Iterable[str]
    timeout: float | None
    run: Place | None
    policies: Iterable[Any]


class Tool(Generic[P, R]):
    """A function that a model may call. Make one with `@tool` or `Tool.from_schema`."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        parameters: Json | None = None,
        title: str | None = None,
        effect: Effect | None = None,
        idempotent: bool = False,
        scopes: Iterable[str] = (),
        timeout: float | None = None,
        run: Place | None = None,
        policies: Iterable[Any] = (),
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.name: str = getattr(function, "__name__", "") if name is None else name
        self.description = description
        """If None, it comes from the docstring."""
        self.parameters = parameters
        """A JSON Schema. If None, it comes from the type hints."""
        self.title = title or self.name.replace("_", " ").capitalize()
        self.effect = effect
        self.idempotent = idempotent
        self.scopes = scope_set(scopes)
        self.timeout = DEFAULT_TIMEOUTS.get(effect, 0) if timeout is None else timeout
        self.policies = tuple(policies)
        self.run: Place = run or ("task" if _is_async(function) else "thread")
        self.writes = effect not in ("pure", "read")
        """A tool that declares nothing is ordered like a write."""

    @staticmethod
    def from_schema(
        handler: Callable[..., R],
        *,
        name: str | None = None,
        description: str | None = None,
        parameters: Json,
        **options: Unpack[Options],
    ) -> "Tool[..., R]":
        """Make a tool from a JSON Schema. The handler gets what was sent, as keywords."""
        return Tool(handler, name=name, description=description, parameters=parameters, **options)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call the function directly, with no checks and no policies."""
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Tool[..., R]":
        """Bind like a method."""
        bind = getattr(type(self.function), "__get__", None)
        if bind is None:
            return self
        bound = copy.copy(self)
        bound.function = bound.__wrapped__ = bind(self.function, instance, owner)
        return bound

    def __repr__(self) -> str:
        return f"<Tool {self.name} ({self.effect or 'undeclared'})>"


def _is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function)
