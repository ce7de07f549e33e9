"""Which tools a group holds, and which groups a request is about."""

import re
from collections.abc import Collection, Iterable, Sequence

from toolrail.core import faults
from toolrail.core.callbacks import invoke
from toolrail.core.clock import Clock
from toolrail.core.errors import DefinitionError
from toolrail.routing.conversation import follows_up
from toolrail.routing.settings import Group, Routing
from toolrail.routing.words import has_phrase

SECONDS = 10
"""How long a rule or a classifier may take."""


def named(patterns: Iterable[str], names: Collection[str], owner: str) -> list[str]:
    """The names that fit the patterns, in the patterns' order."""
    found: list[str] = []
    for pattern in patterns:
        shape = re.compile(".*".join(map(re.escape, pattern.split("*"))))
        fitting = list(filter(shape.fullmatch, names))
        if not fitting:
            from difflib import get_close_matches

            near = get_close_matches(pattern, names, 1)
            advice = f"Did you mean {near[0]!r}?" if near else "Remove it, or add the tool."
            raise DefinitionError(f"{owner} names {pattern!r}, which fits no tool. {advice}")
        found += fitting
    return list(dict.fromkeys(found))


async def choose(routing: Routing, requests: Sequence[str], clock: Clock) -> list[str]:
    """The names of the groups that the newest of `requests` is about, if any.

    A user's function that fails chooses nothing, which leaves every tool to the search.
    """
    try:
        for text in requests:
            chosen = [group.name for group in routing.groups if await _holds(group, text, clock)]
            if chosen or not follows_up(text):
                break
        if chosen or routing.classifier is None:
            return chosen
        text = "\n".join(reversed(requests))
        answer = await invoke(
            routing.classifier, text, routing.groups, clock=clock, seconds=SECONDS, blocks=True
        )
        names = {answer} if isinstance(answer, str) else set(answer or ())
    except Exception as error:
        faults.report("Choosing a group of tools failed, so all were searched", error)
        return []
    if unknown := names - {group.name for group in routing.groups}:
        faults.log.warning("The classifier named groups that do not exist: %.200r.", unknown)
    return [group.name for group in routing.groups if group.name in names]


async def _holds(group: Group, text: str, clock: Clock) -> bool:
    if isinstance(group.when, re.Pattern):
        return group.when.search(text) is not None
    if callable(group.when):
        return bool(await invoke(group.when, text, clock=clock, seconds=SECONDS))
    return any(has_phrase(text, phrase) for phrase in group.when)
