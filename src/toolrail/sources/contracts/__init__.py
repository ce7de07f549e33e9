"""Tools that are declared in YAML or JSON. `contract.schema.json` defines the format."""

from pathlib import Path

from toolrail.core.result import Json
from toolrail.sources.contracts import format
from toolrail.sources.contracts.mistakes import Place
from toolrail.sources.contracts.options import options_at

__all__ = ["options_from"]


def options_from(settings: Json, where: str, folder: Path | None = None) -> Json:
    """Turn a contract's keys, such as `effect` and `policies`, into the options of a `Tool`.

    Args:
        where: Begins each line of the DefinitionError.
        folder: Where modules are looked for first. Without it, the settings may name no
            function: they may come from someone else's document.
    """
    place = Place(where, folder and folder.resolve())
    format.check(settings, place, "options")
    options = options_at(settings, place)[0] if isinstance(settings, dict) else {}
    place.raise_mistakes()
    return options
