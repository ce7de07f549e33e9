"""Shows the model flat parameters, and gives the tool the nested value."""

import dataclasses
from typing import Any

from toolrail.arguments import diagnose, parsing
from toolrail.arguments.convert import convert
from toolrail.arguments.flat import Flattening
from toolrail.arguments.shapes import Shapes
from toolrail.core.call import Call, Handler, Policy
from toolrail.core.errors import Refusal
from toolrail.core.limits import Limits
from toolrail.core.result import Json, Result
from toolrail.core.tool import Tool
from toolrail.policies.base import BuiltIn, Host, Stage


class Flatten(BuiltIn):
    """Offer `{"address": {"city": …}}` as `address_city`, which small models fill in better.

    Arrays, unions, maps and recursive objects are left as they are. The tool, its other policies
    and `result.arguments` see only the nested value.
    """

    stage = Stage.FLATTEN

    def offer(self, schema: Json) -> Json:
        return Flattening(schema).schema

    def attach(self, tool: Tool[..., Any], host: Host) -> Policy | None:
        flattening = Flattening(host.parameters(tool).schema)
        return _Nesting(flattening, host.limits).run if flattening.parents else None


class _Nesting:
    def __init__(self, flattening: Flattening, limits: Limits) -> None:
        self._flattening = flattening
        self._limits = limits
        schema = flattening.schema
        without_parents = {"properties": dict.fromkeys(flattening.parents, False)}
        self._shape = Shapes(schema).all_of([schema, without_parents])

    async def run(self, call: Call, proceed: Handler) -> Result:
        try:
            if not call.cut:
                self._nest(call)
        except Refusal as refusal:
            return call.refuse_for(refusal)
        result = await proceed(call)
        if (error := result.error) is None or error.code != "invalid_arguments":
            return result
        flat = self._flattening
        reworded = dataclasses.replace(
            error,
            message=flat.reword(error.message, error.fields),
            fields=tuple(map(flat.field, error.fields)),
        )
        return result.replace(error=reworded, content=flat.reword(result.content, error.fields))

    def _nest(self, call: Call) -> None:
        flat, limits = self._flattening, self._limits
        repairs: parsing.Repairs = {}
        try:
            data = parsing.read_exactly(parsing.as_text(call.raw, limits), limits, repairs)
            # Stored calls, operators' edits and the developer's own code give the nested form.
            if flat.fields.keys().isdisjoint(data) and not data.keys().isdisjoint(flat.parents):
                return
            data = convert(data, self._shape, limits, repairs)
        except RecursionError:
            raise parsing.too_deep(limits) from None
        # Validation would suggest nested names. All else is left to it, and to resolvers.
        if not all(option.child(name) for option in self._shape for name in data):
            raise diagnose.refusal(diagnose.diagnose(data, self._shape), data, self._shape)
        call.raw = flat.nest(data)
        call.repairs = tuple(dict.fromkeys((*call.repairs, *repairs)))
