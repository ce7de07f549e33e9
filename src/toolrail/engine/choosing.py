"""Which tools a run starts with."""

import math
from collections.abc import Sequence
from typing import Any

from toolrail.core.call import Origin
from toolrail.engine.finder import FIND_TOOLS
from toolrail.engine.runtime import Runtime
from toolrail.engine.selection import Reasons
from toolrail.routing import Match, conversation, groups

LESSER_SHARE = 0.3
"""Of the places: for the conversation before a new request, or for a follow-up's own words."""
FADING = 0.7
"""What is left of a score with each further request since."""


async def choose(runtime: Runtime, origin: Origin, request: str | Sequence[Any]) -> Reasons | None:
    """The tools to show, or None for all that the caller may use."""
    finder, catalog, scopes = runtime.finder, runtime.catalog_for(origin), origin.scopes
    routing, said = finder.routing, conversation.read(request)
    chosen: list[str] = []
    if routing.groups and said.requests[0]:
        chosen = await groups.choose(routing, said.requests, runtime.clock)
    members = catalog.usable((name for g in chosen for name in finder.members[g]), scopes)
    if not members and catalog.count(scopes) - len(finder.built_in) <= routing.above:
        return None
    finder.lend(catalog)
    always = catalog.usable([*finder.pinned, *finder.built_in, FIND_TOOLS], scopes)
    without = frozenset(always)
    if members:
        without |= frozenset[str]().union(*finder.members.values()).difference(members)

    def search(text: str) -> list[Match]:
        return finder.search(catalog, scopes, text, routing.most, without) if text else []

    newest: list[Match] = []
    earlier: list[list[Match]] = []
    if any(said.requests):
        # An earlier follow-up says less about the subject than the requests before it.
        texts = [said.requests[0], *sorted(said.requests[1:], key=conversation.follows_up)]
        newest, *earlier = await finder.aside(catalog, lambda: [*map(search, texts)])
    called = [name for name in catalog.usable(said.called, scopes) if name not in without]
    grouped = [name for name in members if name not in without]
    now: Reasons = {match.name: (match.score, "request") for match in newest}
    before = _carried(called, earlier, routing.most)
    first, second = (before, now) if conversation.follows_up(said.requests[0]) else (now, before)
    shown = _fill(routing.most, first, second, grouped)
    if members:
        group_of = {name: group for group in chosen for name in finder.members[group]}
        for name in shown.keys() & group_of.keys():
            shown[name] = (shown[name][0], f"group {group_of[name]}")
    return {**dict.fromkeys(always, (None, "pinned")), **shown}


def _carried(called: list[str], earlier: list[list[Match]], places: int) -> Reasons:
    """What the conversation was about before its newest request."""
    faded = [(m.score * FADING**age, m.name) for age, found in enumerate(earlier) for m in found]
    carried: Reasons = dict.fromkeys(called[: _lesser_share(places)], (None, "called earlier"))
    for score, name in sorted(faded, key=lambda row: -row[0]):
        carried.setdefault(name, (score, "earlier request"))
    return carried


def _fill(places: int, first: Reasons, second: Reasons, grouped: list[str]) -> Reasons:
    """Both get places, since words alone cannot always tell a follow-up from a new subject."""
    group: Reasons = dict.fromkeys(grouped, (None, "group"))
    shown: set[str] = set()
    for candidates, limit in (
        (group if len(group) <= places else {}, places),
        (first, places - _lesser_share(places)),
        (second, places),
        (first, places),
        (group, places),
    ):
        for name in candidates:
            if len(shown) >= limit:
                break
            shown.add(name)
    reasons = group | second | first
    return {name: reasons[name] for name in (*first, *second, *group) if name in shown}


def _lesser_share(places: int) -> int:
    return math.ceil((places - 1) * LESSER_SHARE)
