"""Pickles functions and classes by where their source is.

Plain pickle cannot find a function whose name now belongs to a `Tool`, nor anything in a script
or in a file that was loaded by its path.
"""

import ast
import inspect
import io
import pickle
import sys
from collections.abc import Callable
from functools import cache, partial, reduce
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from toolrail.core.tool import Tool

Namespace = dict[str, Any]

SCRIPT = "__mp_main__"
"""The name of the main script in a worker, as with `multiprocessing`."""
GUARD_ADVICE = 'Put the code that makes calls under `if __name__ == "__main__":`.'


class UnreachableScript(pickle.PicklingError):
    """A worker cannot import the main script. The message names the fix."""


def home_of(function: Callable[..., Any]) -> Namespace:
    """The globals that a tool was defined in, which `sys.modules` may not know."""
    return getattr(inspect.unwrap(function), "__globals__", {})


def pack(value: object, home: Namespace) -> bytes:
    buffer = _YieldingBuffer()
    _Pickler(buffer, home).dump(value)
    return buffer.getvalue()


def unpack(data: bytes, home: Namespace) -> Any:
    return _Unpickler(_YieldingBuffer(data), home).load()


class _YieldingBuffer(io.BytesIO):
    """pickle holds the GIL until it calls Python code, so this lets the loop in between frames."""

    def write(self, data: Any, /) -> int:
        return super().write(data)

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size)


class _Pickler(pickle.Pickler):
    def __init__(self, buffer: io.BytesIO, home: Namespace) -> None:
        super().__init__(buffer, pickle.HIGHEST_PROTOCOL)
        self._home = home

    def reducer_override(self, value: Any) -> Any:
        if not callable(value) or value is _locate or not hasattr(value, "__qualname__"):
            return NotImplemented
        name, path = getattr(value, "__module__", None) or "", value.__qualname__.split(".")
        namespace = self._home
        if namespace.get("__name__") != name:
            namespace = getattr(sys.modules.get(name), "__dict__", {})
        file = namespace.get("__file__")
        if name == "__main__":
            _check_script(file)
        try:
            found = _follow(namespace, path)
        except (KeyError, AttributeError):
            return NotImplemented
        if isinstance(found, Tool) and found.function is value:
            found, path = value, [*path, "function"]
        if found is not value or not file:
            return NotImplemented
        return _locate, (name, file, namespace.get("__package__"), path)


class _Unpickler(pickle.Unpickler):
    def __init__(self, buffer: io.BytesIO, home: Namespace) -> None:
        super().__init__(buffer)
        self._home = home

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return partial(_locate, home=self._home) if found is _locate else found


def _locate(name: str, file: str, package: str | None, path: list[str], home: Namespace) -> Any:
    known = (getattr(sys.modules.get(module), "__dict__", {}) for module in (name, "__main__"))
    namespace = next((n for n in (home, *known) if n.get("__file__") == file), None)
    try:
        return _follow(namespace or vars(_load(name, file, package)), path)
    except KeyError as error:
        error.add_note(f"Importing {file} must define {path[0]}, outside any __main__ guard.")
        raise


def _follow(namespace: Namespace, path: list[str]) -> Any:
    return reduce(getattr, path[1:], namespace[path[0]])


@cache
def _load(name: str, file: str, package: str | None) -> ModuleType:
    if name != "__main__" and _is_importable(name, file):
        return import_module(name)
    module = ModuleType(SCRIPT if name == "__main__" else name)
    module.__file__, module.__package__ = file, package
    sys.modules.setdefault(module.__name__, module)
    if name == "__main__":
        sys.modules[name] = module
    SourceFileLoader(module.__name__, file).exec_module(module)
    return module


def _is_importable(name: str, file: str) -> bool:
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return False
    return spec is not None and spec.origin in (file, "frozen")


@cache
def _check_script(file: str | None) -> None:
    """A worker imports the script, which must not run the program a second time."""
    if file is None or not Path(file).is_file():
        raise UnreachableScript(
            "it is defined interactively, where a worker cannot import it. Move it to a module."
        )
    for node in ast.walk(ast.parse(Path(file).read_bytes())):
        if isinstance(node, ast.If) and "__name__" in ast.unparse(node.test):
            return
    raise UnreachableScript(f"a worker would run all of {file} again. {GUARD_ADVICE}")
