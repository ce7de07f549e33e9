"""Tools from contracts, OpenAPI documents and MCP servers."""

from os import PathLike
from pathlib import Path
from typing import Any

from toolrail.core.tool import Tool


def load(
    path: str | PathLike[str], base_url: str | None = None, **openapi_options: Any
) -> list[Tool[..., Any]]:
    """The tools of a contract file, a folder of them, or an OpenAPI document.

    Args:
        base_url: Takes the place of the scheme and host in each contract's URL, or of an
            OpenAPI document's server.
        openapi_options: Which operations to take, their credentials and their overlay.

    Raises:
        DefinitionError: It lists every mistake, with its file and line.
    """
    from toolrail.sources.loading import Loading

    return Loading(Path(path), base_url, openapi_options).tools()
