"""The tool by which a model makes dependent calls in one round."""

from collections.abc import Iterable
from typing import Any, cast

from toolrail.core.call import Policy
from toolrail.core.result import Json
from toolrail.core.tool import Tool
from toolrail.engine.runtime import Runtime
from toolrail.policies.base import Container, Host
from toolrail.policies.shape import OWN_ANSWER

DESCRIPTION = """\
Make several tool calls in one go, where some need the results of others. In a step's args, a \
string that is exactly "{step_ID}" or "{step_ID.field[0].name}" is replaced by that part of that \
step's result; [*] maps over a list. Independent reads run together, writes run in the listed \
order, and a failed step stops only the steps that depend on it. Gives each step's outcome by id."""

_STEP = {
    "type": "object",
    "properties": {
        "id": {"type": "string", "description": 'Unique, such as "step_geo".'},
        "tool": {"type": "string"},
        "args": {"type": "object", "description": "The tool's arguments."},
        "for_each": {
            "type": ["string", "array"],
            "items": {},
            "description": "A list, or a reference to one. The tool is called for each item, "
            'which args and when refer to as "{item}" or "{item.field}". The result is a list.',
        },
        "when": {
            "type": "object",
            "description": "The step, or the item, is skipped unless this holds.",
            "properties": {
                "value": {"type": "string", "description": "A reference."},
                "op": {"type": "string", "enum": ["==", "!=", "<", "<=", ">", ">=", "in"]},
                "to": {"description": "What to compare with. With no op or to: true, not empty."},
            },
            "required": ["value"],
            "additionalProperties": False,
        },
    },
    "required": ["id", "tool"],
    "additionalProperties": False,
}
PARAMETERS = {
    "type": "object",
    "properties": {
        "steps": {"type": "array", "items": _STEP, "minItems": 1},
        "show": {
            "type": "array",
            "items": {"type": "string"},
            "description": "The ids of the steps whose values you need. Leave out for all.",
        },
        "atomic": {"type": "boolean", "description": "If any step fails, undo the plan's writes."},
    },
    "required": ["steps"],
}


class RunsPlans(Container):
    def tools_named(self, arguments: Json, known: Iterable[str]) -> Iterable[str] | None:
        try:
            return {str(step["tool"]) for step in arguments["steps"]}
        except (LookupError, TypeError):
            return None

    def attach(self, tool: Tool[..., Any], host: Host) -> Policy:
        from toolrail.builtins.plans.running import run

        return lambda call, proceed: run(call, cast(Runtime, host))


async def _needs_an_engine(**_: object) -> None:
    raise TypeError('A plan runs in an engine. Use engine.call("run_plan", ...).')


run_plan = Tool.from_schema(
    _needs_an_engine,
    name="run_plan",
    description=DESCRIPTION,
    parameters=PARAMETERS,
    effect="read",
    policies=[RunsPlans(), OWN_ANSWER],
)
