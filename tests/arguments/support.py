"""Short ways to compile a tool and to see it refuse."""

import pytest

from toolrail.arguments import compile_parameters
from toolrail.core.errors import Refusal
from toolrail.core.limits import Limits
from toolrail.core.tool import Tool


def from_function(function, **limits):
    return compile_parameters(Tool(function, name="sample"), Limits(**limits))


def from_schema(schema, handler=lambda **arguments: arguments, **limits):
    tool = Tool.from_schema(handler, name="sample", parameters=schema)
    return compile_parameters(tool, Limits(**limits))


def of_type(annotation):
    """The parameters of a function that takes one `value`."""

    def function(value): ...

    function.__annotations__["value"] = annotation
    return from_function(function)


def refusal(parameters, raw):
    with pytest.raises(Refusal) as caught:
        parameters.check(raw)
    return caught.value
