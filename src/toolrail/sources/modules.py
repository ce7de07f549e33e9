"""Imports the modules that lie beside a source."""

import sys
import sysconfig
import zlib
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType


def make_importable(folder: Path) -> None:
    """Its modules come before installed packages, but a `queue.py` hides no standard one."""
    standard = sysconfig.get_path("stdlib")
    if str(folder) not in sys.path:
        sys.path.insert(sys.path.index(standard) + 1 if standard in sys.path else 0, str(folder))


def import_from(folders: list[Path], module_name: str) -> ModuleType:
    """From the first of the folders that has it, else as installed."""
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
        return import_module(f"{package.name}.{module_name}")
    return import_module(module_name)
