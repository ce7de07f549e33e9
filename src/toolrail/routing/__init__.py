"""Finding the few tools that a request needs among many."""

from toolrail.routing.settings import Group, Match, Routing

__all__ = ["Group", "Match", "Routing"]
