"""Where a tool runs, and one attempt at running it under a timeout."""

from typing import Any

from toolrail.core.tool import Tool
from toolrail.runners.base import Runner, RunnerHost
from toolrail.runners.task import TaskRunner
from toolrail.runners.thread import ThreadRunner


def runner_for(tool: Tool[..., Any], context_name: str | None, host: RunnerHost) -> Runner:
    if tool.run == "task":
        return TaskRunner(tool.function, context_name)
    return ThreadRunner(tool.function, context_name, host.limits.threads_per_tool)
