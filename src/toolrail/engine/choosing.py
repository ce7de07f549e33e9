"""Which tools a run starts with."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any

from toolrail.core.call import Origin
from toolrail.engine.finder import FIND_TOOLS
from toolrail.engine.runtime import Runtime
from toolrail.engine.selection import Reasons
from toolrail.routing import Match, conversation, groups

CARRIED_SHARE = 0.3
"""Of the places, for what the conversation was about before its newest request."""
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
    if not members and catalog.count(scopes) <= routing.above:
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
        newest, *earlier = await finder.aside(catalog, lambda: [*map(search, said.requests)])
    called = [name for name in catalog.usable(said.called, scopes) if name not in without]
    grouped = [name for name in members if name not in without]
    shown = _fill(routing.most, newest, earlier, called, grouped)
    if members:
        group_of = {name: group for group in chosen for name in finder.members[group]}
        for name in shown.keys() & group_of.keys():
            shown[name] = (shown[name][0], f"group {group_of[name]}")
    return {**dict.fromkeys(always, (None, "pinned")), **shown}


def _fill(
    places: int,
    newest: list[Match],
    earlier: list[list[Match]],
    called: list[str],
    grouped: list[str],
) -> Reasons:
    """Most places go to the newest request. A follow-up finds little, and leaves more to the rest.

    So nothing has to tell a follow-up from a change of subject, which words alone cannot do.
    """
    carried = math.ceil((places - 1) * CARRIED_SHARE)
    faded = [(m.score * FADING**age, m.name) for age, found in enumerate(earlier) for m in found]
    now: Reasons = {match.name: (match.score, "request") for match in newest}
    before: Reasons = dict.fromkeys(called[:carried], (None, "called earlier"))
    for score, name in sorted(faded, key=lambda row: -row[0]):
        before.setdefault(name, (score, "earlier request"))
    group: Reasons = dict.fromkeys(grouped, (None, "group"))
    whole_group = group if len(group) <= places else {}
    shown: Reasons = {}
    for candidates, limit in (
        (whole_group, places),
        (now, places - carried),
        (before, places),
        (now, places),
        (group, places),
    ):
        for name in islice(candidates, places):
            if len(shown) < limit:
                shown.setdefault(name, now.get(name) or candidates[name])
    return {name: shown[name] for name in (*now, *shown) if name in shown}
