"""toolrail runs a language model's tool calls: checked, in order, and never twice."""

from importlib import import_module
from typing import TYPE_CHECKING

from toolrail.core.call import Call, Handler
from toolrail.core.caller import Caller
from toolrail.core.context import Context
from toolrail.core.errors import DefinitionError, OperatorError, StoreError, ToolError
from toolrail.core.limits import Limits
from toolrail.core.result import Failure, Image, Result
from toolrail.core.tool import Tool, tool
from toolrail.engine.engine import Engine

__all__ = [
    "Agent",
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
    "check_job",
    "find_tools",
    "lint",
    "load",
    "load_mcp",
    "load_mcp_sync",
    "read_result",
    "run_code",
    "run_plan",
    "tool",
]

_LOADED_WHEN_NAMED = {
    "Agent": "agent",
    "Session": "engine.session",
    "Turn": "engine.turn",
    "find_tools": "builtins",
    "lint": "sources.lint",
    "load_mcp": "sources.mcp",
    "load_mcp_sync": "sources.mcp",
    "load": "sources",
    "read_result": "builtins",
    "check_job": "builtins",
    "run_code": "builtins",
    "run_plan": "builtins",
}

if TYPE_CHECKING:
    from toolrail.agent import Agent
    from toolrail.builtins import check_job, find_tools, read_result, run_code, run_plan
    from toolrail.engine.session import Session
    from toolrail.engine.turn import Turn
    from toolrail.sources import load
    from toolrail.sources.lint import lint
    from toolrail.sources.mcp import load_mcp, load_mcp_sync
else:

    def __getattr__(name: str) -> object:
        if name not in _LOADED_WHEN_NAMED:
            raise AttributeError(f"module 'toolrail' has no attribute {name!r}")
        return getattr(import_module(f"toolrail.{_LOADED_WHEN_NAMED[name]}"), name)
