"""What passes between a case and the engine that plays it."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from jiter import from_json

from toolrail.arguments import parse
from toolrail.core.call import Call
from toolrail.core.errors import Refusal
from toolrail.core.events import RunEvent
from toolrail.core.limits import Limits
from toolrail.core.result import Json, Result
from toolrail.core.tool import Tool
from toolrail.engine.finder import FIND_TOOLS
from toolrail.evals import matching
from toolrail.evals.attempt import Made
from toolrail.evals.cases import RecordedResult
from toolrail.policies.base import Host, container_of
from toolrail.policies.undo import undo_name

UNDO = undo_name("")


class Take:
    """One playing of one case."""

    def __init__(self, results: list[RecordedResult]) -> None:
        self.id = os.urandom(16).hex()
        self.round = 0
        """How often the model has been asked."""
        self.finished: list[tuple[int, Call, Result]] = []
        self._recorded = results
        self._used: set[int] = set()
        self._chosen: dict[Call, RecordedResult | None] = {}

    def recorded(self, call: Call, defaults: Json) -> RecordedResult | None:
        """The first that fits. Those with the same arguments take turns, and the last stays."""
        if call not in self._chosen:
            arguments, chosen = from_json((call.arguments_json or "{}").encode()), None
            for index, each in enumerate(self._recorded):
                if each.tool != call.tool.name or (chosen and chosen.arguments != each.arguments):
                    continue
                if matching.fits_call(each.arguments, arguments, defaults, matching.SOME_ARGUMENTS):
                    chosen = each
                    if index not in self._used:
                        self._used.add(index)
                        break
            self._chosen[call] = chosen
        return self._chosen[call]

    def calls(self, limits: Limits) -> list[Made]:
        children: defaultdict[tuple[int, str | None], dict[str, tuple[Call, Result]]]
        children = defaultdict(dict)
        for round, call, result in self.finished:
            if not any(kind == "dropped" for _, kind, _ in call.marks):
                # After an approval a call ends a second time.
                children[round, call.parent_id][call.id] = call, result

        def below(round: int, parent: str | None, by_model: bool) -> Iterator[Made]:
            found = children.pop((round, parent), {}).values()
            for call, result in sorted(found, key=_place):
                is_plan = result.ok and container_of(call.tool) is not None
                is_means = is_plan or result.name == FIND_TOOLS or result.name.startswith(UNDO)
                arguments, unread = result.arguments, ""
                if arguments is None:
                    try:
                        arguments = parse(call.sent, limits)[0]
                    except Refusal:
                        arguments, unread = {}, str(call.sent)
                is_own, private = by_model and not is_means, tuple(v for _, v in call.secrets)
                yield Made(result.name, arguments, result, round, is_own, private, unread)
                yield from below(round, call.id, by_model and is_plan)

        return [made for round in range(self.round) for made in below(round + 1, None, True)]


take: ContextVar[Take] = ContextVar("take")


class Witness:
    """The engine's observer, which hears the end of every call, however it was made."""

    def finish(self, call: Call, result: Result, began: float | None) -> None:
        if (current := take.get(None)) is not None:
            current.finished.append((current.round, call, result))

    def hear(self, event: RunEvent) -> None:
        pass


def defaults_of(tool: Tool[..., Any], host: Host) -> Json:
    return {
        name: field["default"]
        for name, field in host.parameters(tool).schema.get("properties", {}).items()
        if isinstance(field, dict) and "default" in field
    }


def _place(finished: tuple[Call, Result]) -> tuple[bool, int]:
    call = finished[0]
    return call.name.startswith(UNDO), call.position
