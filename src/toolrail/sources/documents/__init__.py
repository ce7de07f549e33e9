"""Reads YAML 1.2 and JSON files into plain data."""

from os import PathLike
from pathlib import Path
from typing import Any

from toolrail.core.errors import DefinitionError
from toolrail.sources.documents.file import File

__all__ = ["File", "read"]


def read(path: str | PathLike[str]) -> Any:
    """The one document in a file. Raises DefinitionError."""
    documents = File(Path(path)).documents
    if len(documents) != 1:
        raise DefinitionError(f"{path} must hold one document, but it has {len(documents)}.")
    return documents[0]
