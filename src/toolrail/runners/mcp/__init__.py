"""Runs tools on an MCP server, through the official SDK's client.

endpoint     where a server is, and which of its settings are secret
transports   stdio and streamable HTTP
listing      the list of tools, page by page
link         one connection, on a thread of its own
connection   the current link, replaced when it is lost
handler      one tool: its arguments out, its result back
"""

from importlib.util import find_spec

from toolrail.core.errors import DefinitionError

if find_spec("mcp") is None:
    raise DefinitionError(
        'MCP servers need the MCP SDK. Install it with: pip install "toolrail[mcp]"'
    )
