"""Tools from contracts, OpenAPI documents and MCP servers."""
