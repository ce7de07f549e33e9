"""Which workers get a tool's calls."""

from typing import Any

from toolrail.core.errors import DefinitionError
from toolrail.core.tool import Tool
from toolrail.policies.base import BuiltIn, Host, Stage


class Queue(BuiltIn):
    """Send a `run="temporal"` tool's calls to the workers of this task queue."""

    stage = Stage.CONCURRENCY

    def __init__(self, name: str) -> None:
        if not (isinstance(name, str) and name.strip() and len(name) <= 200):
            raise DefinitionError(f'Queue takes a name, as in Queue("gpu"), got {name!r:.80}.')
        self.task_queue = name

    def unfit(self, tool: Tool[..., Any]) -> str | None:
        return None if tool.run == "temporal" else 'it is for workers. Add run="temporal".'

    def attach(self, tool: Tool[..., Any], host: Host) -> None:
        return None
