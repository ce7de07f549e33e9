"""Contracts and OpenAPI documents that are loaded again when their files change."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from toolrail.core.tool import Tool
from toolrail.sources.loading import Loading, _files_in

Stamp = dict[Path, tuple[int, int, int]]


class Documents:
    """Files are looked at and not subscribed to, since mounted volumes send no events."""

    def __init__(
        self, paths: Sequence[Path], base_url: str | None, others: Sequence[Tool[..., Any]]
    ) -> None:
        self._paths = [path.absolute() for path in paths]
        self._base_url = base_url
        self._others = others
        self._loaded = self._seen = self._stamp()

    def tools(self) -> list[Tool[..., Any]]:
        """The other tools first."""
        loadings = (Loading(path, self._base_url, {}) for path in self._paths)
        return [*self._others, *(tool for loading in loadings for tool in loading.tools())]

    def edited_tools(self) -> list[Tool[..., Any]] | None:
        """None until an edit has stood for two looks: half a file may be a valid contract too."""
        before, self._seen = self._seen, self._stamp()
        if self._seen != before or self._seen == self._loaded:
            return None
        self._loaded = self._seen
        tools = self.tools()
        return tools if self._stamp() == self._loaded else None

    def _stamp(self) -> Stamp:
        stamp: Stamp = {}
        for path in self._paths:
            for file in _files_in(path) if path.is_dir() else [path]:
                with suppress(OSError):
                    status = os.stat(file)
                    stamp[file] = (status.st_mtime_ns, status.st_size, status.st_ino)
        return stamp
