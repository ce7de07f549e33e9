"""An engine as an MCP server: `app` for streamable HTTP, `pipes` and `stdio` for a subprocess.

Tool calls take a path of our own. The official SDK answers everything else.
"""
