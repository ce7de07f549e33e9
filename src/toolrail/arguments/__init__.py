"""From a signature to a schema, and from what a model sent to a function's arguments.

A call goes through `parsing` (strict, then `repair`), `convert`, and validation, by pydantic
in `function_tools` or by jsonschema-rs in `schema_tools`. Whatever a valid call does not need
is imported at first use.
"""

from toolrail.arguments.function_tools import FunctionParameters
from toolrail.arguments.parameters import Parameters
from toolrail.arguments.parsing import parse
from toolrail.core.errors import DefinitionError
from toolrail.core.limits import Limits
from toolrail.core.tool import Tool

__all__ = ["Parameters", "compile_parameters", "parse"]


def compile_parameters(tool: "Tool[..., object]", limits: Limits) -> Parameters:
    """Prepare a tool's checks. Raises DefinitionError if a model could not call it."""
    try:
        if tool.parameters is None:
            return FunctionParameters(tool, limits)
        from toolrail.arguments.schema_tools import SchemaParameters

        return SchemaParameters(tool, limits)
    except DefinitionError as error:
        raise DefinitionError(f"Tool {tool.name!r}: {error}") from error.__cause__
