"""Marks the fields that records and exports must not hold."""

from typing import Any

from toolrail.core.errors import DefinitionError
from toolrail.core.tool import Tool
from toolrail.policies.base import BuiltIn, Host, Stage
from toolrail.results.paths import checked


class Secret(BuiltIn):
    """Redact these arguments and result fields, at whatever depth a path starts.

    The tool and the model still get them. To keep a field from the model, use `Shape(hidden=)`.
    """

    stage = Stage.DEBUG
    stacks = True

    def __init__(self, *paths: str) -> None:
        if not paths:
            raise DefinitionError('Secret needs a field, as in Secret("pin", "card.number").')
        self.paths = checked("Secret", paths)

    def attach(self, tool: Tool[..., Any], host: Host) -> None:
        return None
