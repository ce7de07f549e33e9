"""toolrail runs a language model's tool calls: checked, in order, and never twice."""

from typing import TYPE_CHECKING

from toolrail.core.call import Call, Handler
from toolrail.core.caller import Caller
from toolrail.core.context import Context
from toolrail.core.errors import DefinitionError, OperatorError, ToolError
from toolrail.core.limits import Limits
from toolrail.core.result import Failure, Image, Result
from toolrail.core.tool import Tool, tool
from toolrail.engine.engine import Engine
from toolrail.engine.session import Session
from toolrail.engine.turn import Turn
from toolrail.store import StoreError

__all__ = [
    "Call",
    "Caller",
    "Context",
    "DefinitionError",
    "Engine",
    "Failure",
    "Handler",
    "Image",
    "Limits",
    "OperatorError",
    "Result",
    "Session",
    "StoreError",
    "Tool",
    "ToolError",
    "Turn",
    "read_result",
    "tool",
]

if TYPE_CHECKING:
    from toolrail.builtins import read_result
else:

    def __getattr__(name: str) -> object:
        """Built-in tools are loaded when first named, to keep `import toolrail` quick."""
        if name not in __all__:
            raise AttributeError(f"module 'toolrail' has no attribute {name!r}")
        from toolrail import builtins

        return getattr(builtins, name)
