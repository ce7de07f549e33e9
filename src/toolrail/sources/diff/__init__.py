"""Says what changed between the tools of two engines, and which changes break callers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from toolrail.arguments import compile_parameters
from toolrail.core.limits import Limits
from toolrail.core.result import Json
from toolrail.core.tool import Tool, are_compatible
from toolrail.engine.engine import Engine
from toolrail.policies import Check
from toolrail.results.return_type import ReturnType
from toolrail.sources.diff.gaps import Gap, Gaps, shape_of

AnyTool = Tool[..., Any]

_WORDS = {
    "keyword": ("{keyword} changed from {0} to {1}", "{keyword} changed from {1} to {0}"),
    "values": ("can no longer be {0}", "can now be {0}"),
    "limited": ("is now limited to {0}", "is no longer limited to {0}"),
    "required": ("is now required", "is no longer required"),
    "field": ("was removed", "was added"),
    "unlisted": ("no longer allows unlisted fields", "now allows unlisted fields"),
}
"""For each kind of gap: if the new schema allows less, and if it allows more."""


class Change(NamedTuple):
    tool: str
    breaking: bool
    message: str


def diff(old: Engine, new: Engine) -> list[Change]:
    changes = []
    for name, newest in old.tools.items():
        if name not in new.tools:
            changes.append(Change(name, True, "the tool was removed"))
            continue
        # An open session keeps its version or gets the nearest, and a new one gets the newest.
        pairs = [
            (tool, new._runtime.maker(name, tool.version) or new.tools[name])
            for tool in old.versions(name)
        ]
        for first, second in dict.fromkeys([*pairs, (newest, new.tools[name])]):
            label = " -> ".join(dict.fromkeys(filter(None, (first.version, second.version))))
            changes += [Change(f"{name} {label}".strip(), *c) for c in _changes(first, second)]
    added = (name for name in new.tools if name not in old.tools)
    return changes + [Change(name, False, "the tool was added") for name in added]


def _changes(old: AnyTool, new: AnyTool) -> list[tuple[bool, str]]:
    old_input, new_input = (compile_parameters(tool, Limits()).schema for tool in (old, new))
    changes = [
        *_declaration_changes(old, new),
        *_schema_changes(old_input, new_input, is_output=False),
        *_schema_changes(_output(old), _output(new), is_output=True),
    ]
    claims_to_fit = old.version and new.version and are_compatible(old.version, new.version)
    if claims_to_fit and any(breaking for breaking, _ in changes):
        changes.append((True, "the major version was not raised, though callers break"))
    return sorted(changes, key=lambda change: not change[0])


def _declaration_changes(old: AnyTool, new: AnyTool) -> Iterator[tuple[bool, str]]:
    if old.effect != new.effect:
        yield True, f"effect changed from {old.effect or 'none'} to {new.effect or 'none'}"
    if old.idempotent != new.idempotent:
        yield old.idempotent, f"it is {'now' if new.idempotent else 'no longer'} idempotent"
    if old.scopes != new.scopes:
        first, second = (", ".join(sorted(tool.scopes)) or "none" for tool in (old, new))
        yield True, f"scopes changed from {first} to {second}"


def _output(tool: AnyTool) -> Json:
    checks = (policy.schema for policy in tool.policies if isinstance(policy, Check))
    return next(checks, None) or ReturnType(tool).schema or {}


def _schema_changes(old: Json, new: Json, is_output: bool) -> Iterator[tuple[bool, str]]:
    """Callers break if they may send less, or may get more, or if a field is gone."""
    if old == new:
        return
    if is_output and not (old and new):
        yield bool(old), f"the output schema was {'removed' if old else 'added'}"
        return
    first, second = shape_of(old), shape_of(new)
    narrowed, widened = Gaps().between(first, second), Gaps().between(second, first)
    removed = {gap.path for gap in narrowed if gap.kind == "field"}
    if not is_output:  # of a new required parameter, only that it is required is worth saying
        needless = {Gap(gap.path, "field") for gap in narrowed if gap.kind == "required"}
        widened = [gap for gap in widened if gap not in needless]
    changes: dict[str, bool] = {}
    for gaps, is_wider in ((narrowed, False), (widened, True)):
        for gap in gaps:
            if gap.path in removed and gap.kind != "field":
                continue
            if gap.kind == "field":
                breaks = not is_wider
            else:  # readers pass over fields that they do not know
                breaks = is_wider == is_output and not (is_output and gap.kind == "unlisted")
            message = _message(gap, is_wider, is_output)
            changes[message] = breaks or changes.get(message, False)
    yield from ((breaks, message) for message, breaks in changes.items())


def _message(gap: Gap, is_wider: bool, is_output: bool) -> str:
    field = gap.path.removeprefix(".")
    subject = f"parameter {field}" if field else "the input"
    if is_output:
        subject = f"output field {field}" if field else "the output"
    words = _WORDS[gap.kind][is_wider].format(gap.first, gap.second, keyword=gap.keyword)
    return f"{subject}{':' * (gap.kind == 'keyword')} {words}"
