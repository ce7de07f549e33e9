"""A tool: a declaration, which the engine compiles."""

import copy
import functools
import inspect
import math
import sys
from collections.abc import Callable, Iterable
from typing import (
    Any,
    ForwardRef,
    Generic,
    Literal,
    ParamSpec,
    TypedDict,
    TypeVar,
    Unpack,
    get_args,
    overload,
)

from toolrail.core.caller import scope_set
from toolrail.core.errors import DefinitionError
from toolrail.core.result import Json

P = ParamSpec("P")
R = TypeVar("R")

Effect = Literal["pure", "read", "write"]
Place = Literal["task", "thread", "process", "temporal"]

DEFAULT_TIMEOUTS: dict[Effect | None, float] = {"pure": 5, "read": 10, "write": 30, None: 30}
REMOTE_TIMEOUT = 15.0


class Options(TypedDict, total=False):
    name: str | None
    title: str | None
    description: str | None
    version: str | None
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
        parameters: Json | None = None,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        version: str | None = None,
        effect: Effect | None = None,
        idempotent: bool = False,
        scopes: Iterable[str] = (),
        timeout: float | None = None,
        run: Place | None = None,
        policies: Iterable[Any] = (),
    ) -> None:
        self.name = _checked_name(function, name)
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.namespace = _defining_locals(function)
        """Resolves postponed annotations that name types local to an enclosing function."""
        self.parameters = parameters
        """A JSON Schema. If None, it comes from the type hints."""
        self.description = description
        """If None, it comes from the docstring."""
        self.title = title or self.name.replace("_", " ").capitalize()
        self.scopes = scope_set(scopes)
        if not isinstance(policies, Iterable):
            raise DefinitionError(f"Tool {self.name!r} needs a list: write policies=[...].")
        self.policies = tuple(policies)
        self.idempotent = idempotent
        self._check_choice("effect", effect, get_args(Effect))
        implied = idempotent or any(getattr(p, "declares_write", False) for p in self.policies)
        self.effect: Effect | None = effect or ("write" if implied else None)
        self.writes = self.effect not in ("pure", "read")
        """A tool that declares nothing is ordered like a write."""
        self.version = version
        self.remote: bool = getattr(function, "is_remote", False)
        """It goes through one of our own HTTP or MCP runners."""
        usual = REMOTE_TIMEOUT if self.remote and effect == "read" else DEFAULT_TIMEOUTS[effect]
        self.timeout = usual if timeout is None else timeout
        if not (isinstance(self.timeout, int | float) and 0 < self.timeout < math.inf):
            raise DefinitionError(
                f"Tool {self.name!r} has timeout={timeout!r}. Give a number of seconds above zero."
            )
        self._check_choice("run", run, get_args(Place))
        if run == "temporal" and self.remote:
            raise DefinitionError(
                f'Tool {self.name!r} runs on another server already. Leave out run="temporal".'
            )
        self.run: Place = run or ("task" if is_async(function) else "thread")

    @staticmethod
    def from_schema(
        handler: Callable[..., R], *, parameters: Json, **options: Unpack[Options]
    ) -> "Tool[..., R]":
        """Make a tool from a JSON Schema. The handler gets what was sent, as keywords."""
        return Tool(handler, parameters=parameters, **options)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call the function directly, with no checks and no policies."""
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Tool[..., R]":
        """Bind like a method."""
        bind = getattr(type(self.function), "__get__", None)
        if bind is None or inspect.ismethod(self.function):
            return self
        bound = copy.copy(self)
        bound.function = vars(bound)["__wrapped__"] = bind(self.function, instance, owner)
        return bound

    def __repr__(self) -> str:
        return f"<Tool {self.name} ({self.effect or 'undeclared'})>"

    def _check_choice(self, option: str, value: object, choices: tuple[str, ...]) -> None:
        if value is not None and value not in choices:
            raise DefinitionError(
                f"Tool {self.name!r} has {option}={value!r}. Use one of {', '.join(choices)}."
            )


@overload
def tool(function: Callable[P, R], /, **options: Unpack[Options]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[Options]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[Options]) -> Any:
    """Turn a function or method, sync or async, into a tool.

    Args:
        name: What the model calls it. The default is the function's name.
        title: What a user interface shows.
        description: What the model reads. The default is the docstring.
        version: Such as "1.2.0". An engine may hold several versions of one name.
        effect: "pure", "read" or "write". A tool that declares nothing is ordered like a write.
        idempotent: The write is safe to repeat under one `ctx.idempotency_key`.
        scopes: A caller needs all of these to see the tool or call it.
        timeout: Seconds for each attempt. The default follows from the effect.
        run: Where it runs. The default is "task" if it is async, else "thread".
            "process" is for CPU-bound work, which can then be killed.
            "temporal" sends its calls to `toolrail worker` processes.
        policies: Everything else.
    """
    if function is None:
        return lambda decorated: Tool(decorated, **options)
    return Tool(function, **options)


def _checked_name(function: object, name: str | None) -> str:
    if isinstance(function, Tool):
        raise DefinitionError(f"{function.name!r} is already a tool. Pass its .function instead.")
    if not callable(function) and not isinstance(function, classmethod):
        raise DefinitionError(
            f"A tool needs a function, got {function!r:.80}. Options go by keyword: "
            '@tool(name="...").'
        )
    chosen = getattr(function, "__name__", None) if name is None else name
    if not isinstance(chosen, str) or not chosen.strip() or chosen == "<lambda>":
        raise DefinitionError(f'The tool {function!r:.80} has no name. Pass name="...".')
    return chosen


def are_compatible(version: str | None, other: str | None) -> bool:
    """Whether two versions share their major number or, below 1.0, their minor one too."""
    if version is None or other is None:
        return True
    first, second = (each.removeprefix("v").split(".") for each in (version, other))
    shared = 2 if first[0] == "0" else 1
    return first[:shared] == second[:shared]


def is_async(function: Any) -> bool:
    targets = (function, getattr(function, "__func__", None), type(function).__call__)
    return any(map(inspect.iscoroutinefunction, targets))


def _defining_locals(function: object) -> dict[str, Any]:
    """The locals of the running functions and class bodies that enclose `function`."""
    hints = getattr(function, "__annotations__", {}).values()
    path = getattr(function, "__qualname__", "")
    if "." not in path or not any(map(_is_postponed, hints)):
        return {}
    names: dict[str, Any] = {}
    frame: Any = sys._getframe(1)
    while frame is not None:
        if path.startswith(frame.f_code.co_qualname + "."):
            names = {**frame.f_locals, **names}
        frame = frame.f_back
    return names


def _is_postponed(hint: object) -> bool:
    return isinstance(hint, str | ForwardRef) or any(map(_is_postponed, get_args(hint)))
