"""Finds the Python function that a contract names as `package.module:function`."""

import re
from collections.abc import Callable
from typing import Any

from toolrail.core.errors import DefinitionError
from toolrail.sources.contracts.mistakes import Place, suggest
from toolrail.sources.documents import File
from toolrail.sources.modules import import_from

FUNCTION = re.compile(r"(?!\d)\w[\w.]*:(?!\d)\w[\w.]*")


def find_function(name: str, place: Place) -> Callable[..., Any]:
    if not FUNCTION.fullmatch(name):
        raise DefinitionError("Write a function as package.module:function.")
    if place.folder is None:
        raise DefinitionError(f"{name} is Python code, which only a contract or overlay may name.")
    module_name, _, attribute = name.partition(":")
    beside = [place.source.path.parent.resolve()] if isinstance(place.source, File) else []
    try:
        module = import_from([*beside, place.folder], module_name)
    except Exception as error:
        raise DefinitionError(
            f"Cannot import {module_name}: {type(error).__name__}: {error}. It must be installed, "
            "or lie beside the contract."
        ) from error
    function: object = module
    for step in attribute.split("."):
        function = getattr(function, step, None)
    if not callable(function):
        known = [key for key, value in vars(module).items() if callable(value)]
        raise DefinitionError(
            f"{module_name} has no function {attribute!r}. {suggest(attribute, known)}"
        )
    return function
