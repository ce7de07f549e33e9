"""For testing code that uses toolrail: a fake clock and scripted model turns."""

from toolrail.testing.clock import FakeClock

__all__ = ["FakeClock"]
