"""Whether a tool's result can be trusted, and what to do if it cannot."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from toolrail.core.call import Call, Policy
from toolrail.core.result import Json, Result
from toolrail.core.tool import Tool
from toolrail.policies.base import After, BuiltIn, Host, Stage
from toolrail.policies.fitting import unless_own_result
from toolrail.policies.ranges import bad_setting, check_count, check_share

Recovery = Literal["fail", "retry", "degrade"]

NONE_YET = ((),)


@dataclass(frozen=True, eq=False, kw_only=True)
class Check(BuiltIn):
    """Checks each attempt's result. By default, only against the tool's return type.

    Paths name fields of the result's JSON, as in "orders.id"; "" is the whole result.

    Args:
        return_type: False turns the check of the return type off.
        schema: A JSON Schema that the result must match.
        required: Paths that may not be missing or null.
        not_empty: Paths that may not be that, nor blank text, `[]` or `{}`.
        ranges: The least and greatest number for each path. Either may be None.
        custom: For each path, a function of the value and a `Context` that says if it is good.
        min_confidence: The least that the tool may report through `ctx.confidence`.
        fill: For each path, what replaces a missing or bad value: JSON data, a `RunningMean`,
            or a function of the object that holds the field and a `Context`.
        on_failure: For what `fill` does not mend. "fail" gives `invalid_result`, on which a
            `Fallback` acts; "retry" lets `Retry` try again first; "degrade" passes it on, marked.
    """

    stage = Stage.CHECK

    return_type: bool = True
    schema: Json | None = None
    required: Sequence[str] = ()
    not_empty: Sequence[str] = ()
    ranges: Mapping[str, Sequence[float | None]] = field(default_factory=dict)
    custom: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    min_confidence: float | None = None
    fill: Mapping[str, Any] = field(default_factory=dict)
    on_failure: Recovery = "fail"

    def __post_init__(self) -> None:
        if self.on_failure not in get_args(Recovery):
            raise bad_setting(self, "on_failure", '"fail", "retry" or "degrade"')
        if self.min_confidence is not None:
            check_share(self, "min_confidence")
        if self.reads_fields:
            from toolrail.policies.checking import settle

            vars(self).update(settle(self))

    @property
    def reads_fields(self) -> bool:
        by_path = self.required or self.not_empty or self.ranges or self.custom or self.fill
        return bool(by_path) or self.schema is not None

    def unfit(self, tool: Tool[..., Any]) -> str | None:
        if self.on_failure == "retry" and tool.writes:
            return (
                "a write has taken effect even if its result is bad, so it is not run again. "
                'Use on_failure="degrade", or declare effect="read" if it changes nothing.'
            )
        return unless_own_result(tool)

    def attach(self, tool: Tool[..., Any], host: Host) -> Policy | None:
        if self.reads_fields or self.min_confidence or self.on_failure == "retry":
            from toolrail.policies.checking import Checker

            return After(Checker(self, tool, host).finish)
        if not self.return_type or _promises_nothing(tool):
            return None
        # Until the first call the annotation is not even read, and no class is sure to fit.
        sure: Any = NONE_YET
        checker = None

        def check_type(call: Call, result: Result) -> Result | Awaitable[Result]:
            nonlocal sure, checker
            if isinstance(result.value, sure) or result.error is not None:
                return result
            if sure is NONE_YET:
                from toolrail.results.return_type import ReturnType

                sure = ReturnType(tool).sure_classes
                return check_type(call, result)
            if checker is None:
                from toolrail.policies.checking import Checker

                checker = Checker(self, tool, host)
            return checker.judge(call, result)

        return After(check_type)


class RunningMean:
    """For `Check(fill=)`: the mean of the field's latest good values, for the same caller.

    Args:
        window: How many values it is taken over.
        per: Arguments, such as "city", for each value of which a mean is kept apart.
    """

    def __init__(self, window: int = 20, per: Sequence[str] = ()) -> None:
        self.window = window
        self.per = (per,) if isinstance(per, str) else tuple(per)
        check_count(self, "window")


def _promises_nothing(tool: Tool[..., Any]) -> bool:
    annotations = getattr(tool.function, "__annotations__", None)
    return annotations is not None and annotations.get("return") in (None, Any, "None", "Any")
