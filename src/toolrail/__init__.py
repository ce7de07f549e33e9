"""toolrail runs a language model's tool calls: checked, in order, and never twice."""

from toolrail.core.call import Call, Handler
from toolrail.core.caller import Caller
from toolrail.core.context import Context
from toolrail.core.errors import DefinitionError, ToolError
from toolrail.core.limits import Limits
from toolrail.core.result import Failure, Image, Result
from toolrail.core.tool import Tool, tool
from toolrail.engine.engine import Engine
from toolrail.engine.session import Session
from toolrail.engine.turn import Turn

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
    "Result",
    "Session",
    "Tool",
    "ToolError",
    "Turn",
    "tool",
]
