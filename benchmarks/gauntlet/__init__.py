"""Fault scenarios, run in each framework through its real provider client, on loopback.

Importing this package turns the frameworks' telemetry and update checks off.
"""

from benchmarks import peerbench  # noqa: F401
