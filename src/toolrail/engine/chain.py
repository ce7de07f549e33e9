"""Chooses a tool's policies, puts them in order, and composes them once."""

import inspect
from collections.abc import Iterable, Sequence
from typing import Any

from toolrail import policies as built_in
from toolrail.core.call import Call, Finish, Handler, Policy
from toolrail.core.errors import DefinitionError
from toolrail.core.result import Result
from toolrail.core.tool import Tool
from toolrail.policies.base import RELATING, After, BuiltIn, Host, LedgerSetting, Stage
from toolrail.policies.defaults import DEFAULTS

Link = tuple[Stage, Policy]


def check_shape(policy: object, owner: str) -> None:
    if isinstance(policy, BuiltIn):
        return
    if isinstance(policy, type):
        raise DefinitionError(
            f"{owner} lists the class {policy.__name__} as a policy. Write {policy.__name__}(...)."
        )
    try:
        inspect.signature(policy).bind("call", "proceed")  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise DefinitionError(
            f"{owner} lists {policy!r:.80} as a policy. A policy is "
            "`async def policy(call, proceed)`, and returns a Result."
        ) from None


def check_engine_wide(policy: object) -> None:
    check_shape(policy, "The engine")
    relates = isinstance(policy, BuiltIn) and policy.stage in (*RELATING, Stage.CANARY)
    if relates or (isinstance(policy, LedgerSetting) and not policy.engine_wide):
        raise DefinitionError(
            f"{_kind(policy)} belongs to one tool. List it in that tool's policies."
        )


def for_undo_step(
    undo: Tool[..., Any], of_undone: Iterable[object], engine_wide: Sequence[object]
) -> list[object]:
    """An undo step is not asked about, priced or shut out. It makes the same caches stale."""
    kept = (Stage.DEBUG, Stage.RETRY, Stage.RATE_LIMIT, Stage.CONCURRENCY)
    return [
        *(p for p in choose(undo, engine_wide) if not isinstance(p, BuiltIn) or p.stage in kept),
        *(p for p in of_undone if isinstance(p, BuiltIn) and p.stage is Stage.CACHE),
    ]


def choose(tool: Tool[..., Any], engine_wide: Sequence[object]) -> list[object]:
    """The policies that apply to `tool`: the defaults, then the engine's, then its own."""
    for policy in tool.policies:
        check_shape(policy, f"Tool {tool.name!r}")
        if isinstance(policy, BuiltIn) and (reason := policy.unfit(tool)):
            raise DefinitionError(f"Tool {tool.name!r} cannot have {_kind(policy)}: {reason}")
    check_no_repeats(tool.policies, f"Tool {tool.name!r}")
    inherited = (
        policy
        for policy in (*DEFAULTS, *engine_wide)
        if not (isinstance(policy, BuiltIn) and policy.unfit(tool))
    )
    nearest = {
        _kind(policy) if _is_sole(policy) else position: policy
        for position, policy in enumerate((*inherited, *tool.policies))
    }
    return list(nearest.values())


def implied(tools: Sequence[Tool[..., Any]], host: Host) -> dict[Tool[..., Any], list[object]]:
    """For each tool that is related to another: the policies that it has without listing them."""
    found: dict[Tool[..., Any], list[object]] = {}
    for tool in tools:
        annotated = host.parameters(tool).annotated or _sources_in_schema(tool)
        for policy in (*annotated, *tool.policies):
            if not (isinstance(policy, BuiltIn) and policy.stage in RELATING):
                continue
            found.setdefault(tool, []).extend([policy] if policy in annotated else [])
            for name, needed in () if policy.unfit(tool) else policy.implies(tool, host):
                for other in host.versions_of(name):
                    if needed not in found.setdefault(other, []):
                        found[other].append(needed)
    return found


def _sources_in_schema(tool: Tool[..., Any]) -> list[BuiltIn]:
    """Not from a remote server's schema, which could then help itself to any tool's results."""
    if tool.parameters is None or tool.remote:
        return []
    return [
        built_in.Source(source, name)
        for name, field in tool.parameters.get("properties", {}).items()
        if isinstance(field, dict)
        and str(source := field.get("source", "")).startswith("tool_output:")
    ]


def has_dry_run(policies: Iterable[object]) -> bool:
    return any(isinstance(p, BuiltIn) and p.stage is Stage.DRY_RUN for p in policies)


def check_no_repeats(policies: Iterable[object], owner: str) -> None:
    kinds = [_kind(policy) for policy in policies if _is_sole(policy)]
    for kind in kinds:
        if kinds.count(kind) > 1:
            raise DefinitionError(f"{owner} lists {kind} twice. Keep one.")


def attach(policies: Iterable[Any], tool: Tool[..., Any], host: Host) -> list[Link]:
    links = [
        (policy.stage, policy.attach(tool, host))
        if isinstance(policy, BuiltIn)
        else (Stage.CUSTOM, _checked(policy))
        for policy in policies
    ]
    return [(stage, policy) for stage, policy in links if policy is not None]


def in_order(links: Iterable[Link]) -> tuple[Finish | None, list[Policy], Finish | None]:
    """Outermost first. A policy at either end that only looks at the result is set apart."""
    policies = [policy for _, policy in sorted(links, key=lambda link: link[0])]
    outer, inner = (
        end.finish if isinstance(end, After) else None for end in (policies[0], policies[-1])
    )
    return outer, policies[bool(outer) : len(policies) - bool(inner)], inner


def compose(policies: Sequence[Policy], last: Handler) -> Handler:
    handler = last
    for policy in reversed(policies):
        handler = _link(policy, handler)
    return handler


def _link(policy: Policy, proceed: Handler) -> Handler:
    return lambda call: policy(call, proceed)


def _checked(policy: Policy) -> Policy:
    async def checked(call: Call, proceed: Handler) -> Result:
        result = await policy(call, proceed)
        if not isinstance(result, Result):
            raise TypeError(
                f"The policy {policy!r} returned {type(result).__name__}, not a Result."
            )
        return result

    return checked


def _is_sole(policy: object) -> bool:
    return isinstance(policy, BuiltIn) and not policy.stacks


def _kind(policy: object) -> str:
    return type(policy).__name__
