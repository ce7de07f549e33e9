"""For testing code that uses toolrail: a fake clock, scripted models and a loopback provider."""

from toolrail.testing.clock import FakeClock
from toolrail.testing.faults import Broken, Fault, Slow
from toolrail.testing.model import ScriptedModel
from toolrail.testing.provider import LoopbackProvider
from toolrail.testing.script import ScriptedTurn

__all__ = [
    "Broken",
    "FakeClock",
    "Fault",
    "LoopbackProvider",
    "ScriptedModel",
    "ScriptedTurn",
    "Slow",
]
