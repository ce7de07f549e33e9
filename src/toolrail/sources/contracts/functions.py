"""Finds the Python function that a contract names as `package.module:function`."""

import re
import sys
import sysconfig
import zlib
from collections.abc import Callable
from functools import reduce
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

from toolrail.core.errors import DefinitionError
from toolrail.sources.contracts.mistakes import Place, suggest
from toolrail.sources.documents import File

FUNCTION = re.compile(r"(?!\d)\w[\w.]*:(?!\d)\w[\w.]*")


def find_function(name: str, place: Place) -> Callable[..., Any]:
    if not FUNCTION.fullmatch(name):
        raise DefinitionError("Write a function as package.module:function.")
    if place.folder is None:
        raise DefinitionError(f"{name} is Python code, which only a contract or overlay may name.")
    module_name, _, attribute = name.partition(":")
    beside = [place.source.path.parent.resolve()] if isinstance(place.source, File) else []
    try:
        module: Any = import_module(_importable_name(module_name, [*beside, place.folder]))
    except Exception as error:
        raise DefinitionError(
            f"Cannot import {module_name}: {type(error).__name__}: {error}. It must be installed, "
            "or lie beside the contract."
        ) from error
    function = reduce(lambda owner, step: getattr(owner, step, None), attribute.split("."), module)
    if not callable(function):
        known = [key for key, value in vars(module).items() if callable(value)]
        raise DefinitionError(
            f"{module_name} has no function {attribute!r}. {suggest(attribute, known)}"
        )
    return function


def make_importable(folder: Path) -> None:
    """Its modules come before installed packages, but a `queue.py` hides no standard one."""
    standard = sysconfig.get_path("stdlib")
    if str(folder) not in sys.path:
        sys.path.insert(sys.path.index(standard) + 1 if standard in sys.path else 0, str(folder))


def _importable_name(module_name: str, folders: list[Path]) -> str:
    top = module_name.partition(".")[0]
    invalidate_caches()
    for folder in folders:
        if (local := PathFinder.find_spec(top, [str(folder)])) is None:
            continue
        make_importable(folder)
        if local.origin is None or getattr(import_module(top), "__file__", None) == local.origin:
            break
        # The name is taken, as when two folders each have a `handlers.py`.
        package = ModuleSpec(f"contracts_{zlib.crc32(bytes(folder)):x}", None, is_package=True)
        package.submodule_search_locations = [str(folder)]
        sys.modules.setdefault(package.name, module_from_spec(package))
        return f"{package.name}.{module_name}"
    return module_name
