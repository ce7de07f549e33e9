"""For testing code that uses toolrail: a fake clock and scripted model turns."""

from toolrail.testing.clock import FakeClock
from toolrail.testing.script import ScriptedTurn

__all__ = ["FakeClock", "ScriptedTurn"]
