"""A notebook, as an MCP server on standard input and output. It forgets when it ends."""

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("notes")
notes: list[str] = []


@server.tool()
def save_note(title: str, findings: list[str]) -> str:
    """Keep a paper's findings in the notebook."""
    notes.append(f"{title}: {' '.join(findings)}")
    return f"note {len(notes)}"


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def list_notes() -> list[str]:
    """Read all the notes that have been kept."""
    return notes


if __name__ == "__main__":
    server.run()
