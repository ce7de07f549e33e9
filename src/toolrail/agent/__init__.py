"""A small agent, and helpers for a history that you keep yourself."""

from toolrail.agent.agent import Agent
from toolrail.agent.conversation import Superseded
from toolrail.agent.history import count_tokens, fit, mend, with_summary
from toolrail.agent.memory import Memory
from toolrail.agent.result import RunResult
from toolrail.engine.deltas import ArgumentsDelta, ReasoningDelta, TextDelta

__all__ = [
    "Agent",
    "ArgumentsDelta",
    "Memory",
    "ReasoningDelta",
    "RunResult",
    "Superseded",
    "TextDelta",
    "count_tokens",
    "fit",
    "mend",
    "with_summary",
]
