"""The tools that the conformance suite calls by name."""

import asyncio
from typing import Annotated

from pydantic import Field

from toolrail import Context, Image, Tool, ToolError, tool

PNG = b"\x89PNG\r\n\x1a\n" + bytes(8)
CONTACT = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "properties": {
        "address": {"$ref": "#/$defs/address"},
        "phone": {"type": "string"},
        "email": {"type": "string"},
    },
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["address"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}


def giving(name, value):
    async def give():
        return value

    return tool(give, name=name, description="Give a fixed value.", effect="read")


@tool(name="test_error_handling", effect="read")
async def fail():
    """Always fail."""
    raise ToolError("This tool always fails.")


@tool(name="test_tool_with_progress", effect="read")
async def count(ctx: Context):
    """Report progress three times."""
    for done in (0, 50, 100):
        ctx.progress(done=done, total=100)
        await asyncio.sleep(0.05)  # the suite's client misses a report that comes with the result
    return "done"


@tool(effect="read")
async def routed(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]):
    """Take an argument that is repeated in a header."""
    return region


TOOLS = [
    giving("test_simple_text", "Some text."),
    giving("test_image_content", Image(PNG, "image/png")),
    giving("test_audio_content", Image(b"RIFF\0\0\0\0WAVE", "audio/wav")),
    giving("test_embedded_resource", Image(b"A file.", "text/plain")),
    giving("test_multiple_content_types", ["Text.", PNG, Image(b"%PDF", "application/pdf")]),
    giving("test_logging_tool", "Nothing was logged."),
    giving("test_streaming_elicitation", "Nothing was asked."),
    fail,
    count,
    routed,
    Tool.from_schema(
        lambda **contact: contact,
        name="json_schema_2020_12_tool",
        description="Take a contact.",
        parameters=CONTACT,
        effect="pure",
    ),
]
