"""Applies a tool's `Check` settings to its results."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from toolrail.arguments.parsing import Path
from toolrail.arguments.wording import MAX_COUNTED, MAX_SHOWN, Problem, dotted
from toolrail.core import faults
from toolrail.core.call import Call
from toolrail.core.callbacks import invoke
from toolrail.core.context import Context
from toolrail.core.errors import DefinitionError
from toolrail.core.result import Json, Result
from toolrail.core.tool import Tool
from toolrail.policies.base import Host
from toolrail.policies.check import Check
from toolrail.policies.filling import Filler, check_fill
from toolrail.policies.ranges import bad_setting
from toolrail.policies.shape import shapes_of
from toolrail.results import paths, trust
from toolrail.results.data import dump, parse
from toolrail.results.media import with_bytes
from toolrail.results.return_type import ReturnType
from toolrail.results.wording import bad_result

if TYPE_CHECKING:
    from jsonschema_rs import Validator


def settle(check: Check) -> dict[str, Any]:
    """Private copies of the settings that name fields. Raises DefinitionError."""
    settled: dict[str, Any] = {"schema": copy.deepcopy(check.schema)}
    for name in ("required", "not_empty"):
        settled[name] = paths.checked(f"Check({name}=)", getattr(check, name), root=True)
    for name in ("ranges", "custom", "fill"):
        if not isinstance(by_path := getattr(check, name), Mapping):
            raise bad_setting(check, name, "a dict whose keys are field paths")
        paths.checked(f"Check({name}=)", by_path, root=name != "fill")
        settled[name] = dict(by_path)
    if not all(map(_is_range, check.ranges.values())):
        raise bad_setting(check, "ranges", "each path (least, greatest), such as (0, None)")
    if not all(map(callable, check.custom.values())):
        raise bad_setting(check, "custom", "each path a function")
    check_fill(check.fill)
    _validator(check.schema)
    return settled


class Checker:
    def __init__(self, check: Check, tool: Tool[..., Any], host: Host) -> None:
        self.return_type = ReturnType(tool)
        self._check = check
        self._clock = host.clock
        self._shapes = shapes_of(tool, host)
        self._reads_fields = check.reads_fields
        self._validator = _validator(check.schema)
        self._filler = Filler(check.fill, tool, host)

    async def finish(self, call: Call, result: Result) -> Result:
        if result.error is None:
            result = await self.judge(call, result)
        error = result.error
        if error and error.code == "invalid_result" and self._check.on_failure == "retry":
            return result.replace(error=replace(error, transient=True))
        return result

    async def judge(self, call: Call, result: Result) -> Result:
        data = parse(result.content) if self._reads_fields else None
        problems = await self._problems(call, result, data)
        if not problems:
            self._filler.observe(call, data)
        elif filled := await self._filler.fill(call, data, problems):
            names = [self._name(path) for path in filled]
            call.notice("result_filled", fields=tuple(names))
            result = self._rebuilt(result, data)
            result = _degraded(result, f"Filled in, not from {call.name}: {', '.join(names)}.")
            problems = await self._problems(call, result, data)
        if not problems:
            return result
        what = self._wording(problems)
        fields = tuple(self._name(each.path) for each in problems[:MAX_SHOWN] if each.path)
        call.notice("result_invalid", fields=fields)
        if self._check.on_failure == "degrade":
            return _degraded(result, f"This result is doubtful: {what}.")
        return bad_result(call, f"a result that cannot be trusted: {what}", fields=fields)

    def _name(self, path: Path) -> str:
        hidden = [paths.split(each) for shape in self._shapes for each in shape.hidden]
        return dotted(paths.outside(path, hidden))

    def _wording(self, problems: Sequence[Problem]) -> str:
        shown = [
            f"{repr(self._name(problem.path)) if problem.path else 'it'} {problem.fault:.200}"
            for problem in problems[:MAX_SHOWN]
        ]
        if more := len(problems) - len(shown):
            shown.append(f"and {'at least ' if len(problems) >= MAX_COUNTED else ''}{more} more")
        return "; ".join(shown)

    def _rebuilt(self, result: Result, data: Any) -> Result:
        text = dump(data)
        value = with_bytes(data, result.images) if result.images else self.return_type.load(text)
        return result.replace(value=value, content=text)

    async def _problems(self, call: Call, result: Result, data: Any) -> list[Problem]:
        check = self._check
        problems = list(islice(self._plain_problems(result, data), MAX_COUNTED))
        if check.custom:
            problems += await self._custom_problems(call, parse(result.content))
        first_at_each = {problem.path: problem for problem in reversed(problems)}
        problems = [problem for problem in problems if first_at_each[problem.path] is problem]
        confidence, least = call.confidence, check.min_confidence
        if confidence is not None and least is not None and confidence < least:
            problems.append(Problem((), f"has a confidence of {confidence:g}, under {least:g}"))
        if call.debug:
            call.notice("result_checked", faults={dotted(p.path): p.fault for p in problems})
        return problems

    def _plain_problems(self, result: Result, data: Any) -> Iterator[Problem]:
        check = self._check
        return chain(
            trust.missing(data, [*check.required, *check.not_empty, *check.fill]),
            trust.empty(data, check.not_empty),
            trust.out_of_range(data, check.ranges),
            trust.against_schema(data, self._validator) if self._validator else (),
            self.return_type.problems(result.value, result.content) if check.return_type else (),
        )

    async def _custom_problems(self, call: Call, data: Any) -> list[Problem]:
        problems, ctx, clock = [], Context(call), self._clock
        deadline = clock.monotonic() + call.tool.timeout
        for path, is_good in self._check.custom.items():
            for at, value in trust.present(data, path):
                seconds = deadline - clock.monotonic()
                try:
                    if not await invoke(is_good, value, ctx, clock=clock, seconds=seconds):
                        problems.append(Problem(at, "did not pass a check"))
                except Exception as error:
                    reference = faults.report(f"A check of {call.tool.name} raised", error, call)
                    problems.append(Problem(at, f"could not be checked (reference {reference})"))
                    break
        return problems


def _degraded(result: Result, note: str) -> Result:
    return result.replace(degraded=True, notes=(*result.notes, note))


def _is_range(bounds: Any) -> bool:
    with suppress(TypeError, ValueError):
        least, most = bounds
        given = [bound for bound in (least, most) if bound is not None]
        return all(isinstance(bound, int | float) for bound in given) and given == sorted(given)
    return False


def _validator(schema: Json | None) -> "Validator | None":
    if schema is None:
        return None
    from toolrail.arguments.schema_tools import validator_for

    try:
        return validator_for(schema)
    except (TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise DefinitionError(
            f"Check's schema is not usable: {reason}. Correct it, and keep the target of every "
            "$ref inside it, under $defs."
        ) from error
