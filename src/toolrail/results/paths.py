"""Field paths such as "orders.customer.name". They pass through lists, and "*" is any key."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from toolrail.arguments.parsing import Path
from toolrail.core.errors import DefinitionError

Steps = tuple[str, ...]
MISSING: Any = object()


def split(path: str) -> Steps:
    return tuple(path.split(".")) if path else ()


def checked(option: str, paths: Iterable[str], root: bool = False) -> tuple[str, ...]:
    """With `root`, "" may stand for the whole result."""
    if isinstance(paths, str) or not isinstance(paths, Iterable):
        raise DefinitionError(f"{option} takes a list of field paths. Write [{paths!r}].")
    paths = tuple(paths)
    for path in paths:
        if not (isinstance(path, str) and (path or root) and all(split(path)) and "[" not in path):
            raise DefinitionError(
                f"{option} has the path {path!r}. Write names with dots between, as in "
                "'orders.id'; a path passes through lists by itself."
            )
    return paths


def below(paths: Iterable[Steps], key: str) -> list[Steps]:
    """What is left of each path that goes through `key`. An empty one has arrived."""
    return [path[1:] for path in paths if path and path[0] in (key, "*")]


def matches(steps: Steps, path: Path) -> bool:
    keys = [step for step in path if isinstance(step, str)]
    return len(keys) == len(steps) and all(s in (k, "*") for s, k in zip(steps, keys, strict=True))


def outside(path: Path, hidden: Sequence[Steps]) -> Path:
    """The path up to a hidden field: the keys inside one are part of its value."""
    keys: Steps = ()
    for end, step in enumerate(path, 1):
        if isinstance(step, str):
            keys += (step,)
            if any(matches(steps, keys[-len(steps) :]) for steps in hidden):
                return path[:end]
    return path


def find(data: Any, steps: Steps, at: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each place that the path leads to, with its value or MISSING."""
    if not steps:
        yield at, data
    elif isinstance(data, list):
        for index, item in enumerate(data):
            yield from find(item, steps, (*at, index))
    elif not isinstance(data, dict):
        yield (*at, *steps), MISSING
    else:
        for key in data if steps[0] == "*" else steps[:1]:
            yield from find(data.get(key, MISSING), steps[1:], (*at, key))


def pick(data: Any, paths: Sequence[Steps]) -> Any:
    """Only the fields at these paths."""
    if () in paths or not isinstance(data, dict | list):
        return data
    if isinstance(data, list):
        return [pick(item, paths) for item in data]
    return {
        key: pick(item, rest)
        for key, item in data.items()
        if (rest := below(paths, key)) and (() in rest or isinstance(item, dict | list))
    }


def remove(data: Any, paths: Sequence[Steps]) -> None:
    """Delete the fields at these paths, at whatever depth a path starts."""
    names = {".".join(path) for path in paths}  # a key may itself hold dots
    longer = [path for path in paths if len(path) > 1 or path == ("*",)]
    pending = [data]
    while pending:
        node = pending.pop()
        if type(node) is dict:
            for name in names:
                node.pop(name, None)
            for path in longer:
                if path[0] in node or path[0] == "*":
                    _remove_from(node, path)
            node = node.values()
        elif type(node) is not list:
            continue
        for item in node:
            if type(item) is dict or type(item) is list:
                pending.append(item)


def _remove_from(node: Any, steps: Steps) -> None:
    if isinstance(node, list):
        for item in node:
            _remove_from(item, steps)
    elif isinstance(node, dict):
        for key in list(node) if steps[0] == "*" else node.keys() & steps[:1]:
            if len(steps) == 1:
                del node[key]
            else:
                _remove_from(node[key], steps[1:])
