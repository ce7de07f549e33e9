"""toolrail inside the OpenAI Agents SDK."""

from toolrail.adapters import require

require("agents", "openai-agents")

from toolrail.adapters.openai_agents.agent import ToolrailAgent  # noqa: E402
from toolrail.adapters.openai_agents.tools import wrap  # noqa: E402

__all__ = ["ToolrailAgent", "wrap"]
