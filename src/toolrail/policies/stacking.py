"""Limits that apply to one tool together, or that several tools share."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from toolrail.core.call import Policy
from toolrail.core.errors import DefinitionError
from toolrail.policies.base import BuiltIn, Host
from toolrail.policies.ranges import bad_setting

T = TypeVar("T")


class Stack(Generic[T]):
    """All of one tool's limits of a kind, which act as one policy.

    Every tool takes its limits in the same order, narrowest first. So no two calls wait for
    each other, and a call that waits for its own tool holds nothing that others need.
    """

    def __init__(self) -> None:
        self.limits: tuple[T, ...] = ()
        self._ranks: dict[T, Any] = {}

    def add(self, limit: T, rank: Any, policy: Policy) -> Policy | None:
        """Returns `policy` for the first limit only: it serves the later ones too."""
        first = not self.limits
        self._ranks[limit] = rank
        self.limits = tuple(sorted(self._ranks, key=self._ranks.__getitem__))
        return policy if first else None


def check_group(policy: Any) -> None:
    if policy.group is not None and not (isinstance(policy.group, str) and policy.group):
        raise bad_setting(policy, "group", "a name for the tools that share this limit")


def of_group(host: Host, settings: BuiltIn, group: str, make: Callable[[], T]) -> T:
    """The state that the tools of a named group share."""
    agreed, state = host.shared((settings.stage, group), lambda: (settings, make()))
    if agreed != settings:
        raise DefinitionError(
            f"The group {group!r} has two different limits: {agreed} and {settings}. "
            "List the same one on each of its tools, or give one another group name."
        )
    return state
