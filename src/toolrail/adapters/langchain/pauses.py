"""What a node must still know when LangGraph starts it again, after an interrupt."""

from typing import Any

from langgraph._internal._constants import CONFIG_KEY_SCRATCHPAD, CONFIG_KEY_SEND, RESUME
from langgraph.config import get_config


def memo() -> dict[str, Any]:
    """Empty at first. What it holds at an interrupt, it holds on resuming, in any process.

    It takes the place of one answer to an interrupt, since those are all that a checkpoint keeps
    of an unfinished node. A `@task` would do too, but would show in the graph's updates.
    """
    graph = get_config().get("configurable", {})
    if (pad := graph.get(CONFIG_KEY_SCRATCHPAD)) is None:  # the node is run by itself
        return {}
    if (position := pad.interrupt_counter()) == len(pad.resume):
        pad.resume.append({})
        graph[CONFIG_KEY_SEND]([(RESUME, pad.resume)])
    kept: dict[str, Any] = pad.resume[position]
    return kept
