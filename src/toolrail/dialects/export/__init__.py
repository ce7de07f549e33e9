"""Tool schemas out: what each provider takes as `tools`."""

from collections.abc import Sequence
from typing import NamedTuple

from toolrail.core.result import Json


class Declaration(NamedTuple):
    """A tool as a model sees it. `name` is already portable."""

    name: str
    description: str
    parameters: Json


def declare(declarations: Sequence[Declaration], dialect: str, strict: bool = False) -> list[Json]:
    """Return the provider's `tools`. The result may share lists and values with the input.

    With `strict`, a tool that cannot be strict goes out plain, and a log line says why.
    """
    # Every engine imports `names` from this package, but not every engine exports schemas.
    import toolrail.dialects.export.providers as providers

    return providers.find(dialect).declare(declarations, strict)
