"""Settings for a document's tools: its own `x-toolrail`, and an overlay file on top."""

from os import PathLike
from pathlib import Path
from typing import Any

from toolrail.core.errors import DefinitionError
from toolrail.core.result import Json
from toolrail.sources import documents
from toolrail.sources.contracts import options_from
from toolrail.sources.contracts.http import expand
from toolrail.sources.contracts.mistakes import Place
from toolrail.sources.openapi.operations import Operation, known

EXTENSION = "x-toolrail"


class Overlay:
    def __init__(self, path: str | PathLike[str] | None, operations: list[Operation]) -> None:
        self._path = None if path is None else Path(path)
        data = _mapping(None if path is None else documents.read(path), str(path))
        known(f"key of {path} named", data, ("auth", "defaults", "operations"))
        self._auth, self._defaults, self._operations = (
            _mapping(data.get(key), f"{path}: {key}") for key in ("auth", "defaults", "operations")
        )
        known("operation", self._operations, [operation.name for operation in operations])

    def credentials(self) -> Json:
        """With `${NAME}` filled in. The document itself gets no access to the environment."""
        place = Place(f"{self._path}: auth", None)

        def filled(value: Any, here: Place) -> Any:
            if isinstance(value, dict):
                return {key: filled(item, here.at(key)) for key, item in value.items()}
            return expand(value, here, []) if isinstance(value, str) else value

        credentials: Json = filled(self._auth, place)
        place.raise_mistakes()
        return credentials

    def options(self, operation: Operation) -> Json:
        """A later layer replaces an earlier one's keys, and its policies one by one."""
        document, name = operation.document, operation.name
        folder = self._path and self._path.parent
        layers = [
            (document.data.get(EXTENSION), f"{document.path}: {EXTENSION}", None),
            (operation.item.get(EXTENSION), f"{document.path}: {operation.path}", None),
            (operation.spec.get(EXTENSION), f"{document.path}: {name}: {EXTENSION}", None),
            (self._defaults, f"{self._path}: defaults", folder),
            (self._operations.get(name), f"{self._path}: {name}", folder),
        ]
        merged: Json = {}
        for settings, where, modules in layers:
            if settings:
                options_from(settings, where, modules)  # so that a mistake names its layer
                policies = merged.get("policies", {}) | settings.get("policies", {})
                merged |= settings | {"policies": policies}
        return options_from(merged, name, folder) if merged else {}


def _mapping(value: Any, where: str) -> Json:
    if not isinstance(value, dict | None):
        raise DefinitionError(f"{where} must be a mapping.")
    return value or {}
