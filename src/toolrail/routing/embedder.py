"""Turns `Routing(embeddings=)` into a function, and says what is missing if it cannot."""

import os
from importlib import import_module

from toolrail.core.errors import DefinitionError
from toolrail.core.tool import is_async
from toolrail.routing.settings import Embed


def embedder(given: str | os.PathLike[str] | Embed, cache: str | os.PathLike[str] | None) -> Embed:
    if is_async(given):
        raise DefinitionError("Routing(embeddings=) runs on a thread. Give a plain function.")
    try:
        import_module("toolrail.routing.meanings")
        if callable(given):
            return given
        from toolrail.routing.model import Model
    except ImportError as error:
        raise DefinitionError(
            'Hybrid search needs an extra. Install it with: pip install "toolrail[embeddings]"'
        ) from error
    return Model(given, cache)
