"""`toolrail mcp-config`: the entry by which a desktop client starts `toolrail serve`."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import click

from toolrail.cli.sources import (
    DEFAULT_STORE,
    MCP,
    SourceError,
    base_url_option,
    open_sources,
    sources_argument,
)
from toolrail.core.errors import DefinitionError
from toolrail.store.sql.sqlite import path_of

SQLITE = "sqlite:///"
FILES = {
    "claude-desktop": "claude_desktop_config.json",
    "claude-code": ".mcp.json",
    "cursor": "~/.cursor/mcp.json",
    "vscode": ".vscode/mcp.json",
    "codex": "~/.codex/config.toml",
}


@click.command("mcp-config")
@sources_argument
@click.option(
    "--client", type=click.Choice(list(FILES)), default="claude-desktop", show_default=True
)
@click.option("--name", help="What the client calls the server. The default is the first SOURCE's.")
@click.option("--store", metavar="URL", help=f"The default is {DEFAULT_STORE}, in this folder.")
@base_url_option
@click.option("--search", is_flag=True, help="Offer only find_tools and call_tool.")
def mcp_config(
    sources: tuple[str, ...],
    client: str,
    name: str | None,
    store: str | None,
    base_url: str | None,
    search: bool,
) -> None:
    """Print the entry that makes a desktop client serve these tools.

    Its paths are absolute, since a client starts a server in a folder of its own choosing.
    """
    own = _own_store(sources, base_url)
    # -P, so that no module in the client's folder is imported in place of a real one.
    arguments = ["-P", "-m", "toolrail.cli", "serve", "--stdio"]
    arguments += [each if each.startswith(MCP) else os.path.abspath(each) for each in sources]
    chosen = store or own or os.environ.get("TOOLRAIL_STORE") or DEFAULT_STORE
    if chosen.startswith(SQLITE):
        try:
            arguments += ["--store", SQLITE + path_of(chosen.removeprefix("sqlite://"))]
        except DefinitionError as error:
            raise SourceError(str(error)) from error
    elif store or not own:
        arguments += ["--store", chosen]
    arguments += ["--base-url", base_url] if base_url else []
    arguments += ["--search"] if search else []
    first = "" if sources[0].startswith(MCP) else Path(sources[0]).resolve().stem
    click.echo(_entry(client, name or first or "toolrail", arguments))
    click.echo(f"Add this to {FILES[client]}, with any variables that the tools need.", err=True)


def _own_store(sources: tuple[str, ...], base_url: str | None) -> str | None:
    """Also shows a broken source now, since a client would hide the error in its logs."""
    stores = []

    def note_store(arguments: dict[str, Any]) -> None:
        stores.append(arguments.pop("store", None))

    with open_sources(sources, base_url, note_store):
        return next(filter(None, stores), None)


def _entry(client: str, name: str, arguments: list[str]) -> str:
    server = {"command": sys.executable, "args": arguments}
    if client == "codex":
        lines = [f"{key} = {_toml(value)}" for key, value in server.items()]
        return "\n".join([f"[mcp_servers.{_toml(name)}]", *lines])
    if client == "vscode":
        return json.dumps({"servers": {name: {"type": "stdio", **server}}}, indent=2)
    return json.dumps({"mcpServers": {name: server}}, indent=2)


def _toml(value: object) -> str:
    """TOML reads JSON's strings and lists, except for a character escaped as two halves."""
    return json.dumps(value, ensure_ascii=False)
