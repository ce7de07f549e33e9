"""Contracts and OpenAPI documents that are loaded again when their files change."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from toolrail.core.errors import DefinitionError
from toolrail.core.tool import Tool
from toolrail.sources.contracts.mistakes import Place
from toolrail.sources.documents import File
from toolrail.sources.loading import Loading, _files_in

Stamp = dict[Path, tuple[int, int, int]]


class _Noting(Loading):
    """Notes the files that have tools."""

    files: set[Path]

    def _tools_of(self, file: File) -> Iterator[tuple[Place, Tool[..., Any]]]:
        for found in super()._tools_of(file):
            self.files.add(file.path)
            yield found


class Documents:
    """Files are looked at and not subscribed to, since mounted volumes send no events."""

    def __init__(
        self, paths: Sequence[Path], base_url: str | None, others: Sequence[Tool[..., Any]]
    ) -> None:
        self._paths = [path.absolute() for path in paths]
        self._base_url = base_url
        self._others = others
        self._with_tools: set[Path] = set()
        self.effort = 0.0
        """The CPU seconds that a look at the files takes."""
        self._loaded = self._seen = self._stamp()

    def tools(self) -> list[Tool[..., Any]]:
        """The other tools first."""
        tools, files = list(self._others), set[Path]()
        for path in self._paths:
            loading = _Noting(path, self._base_url, {})
            loading.files = files
            tools += loading.tools()
        # A folder passes over what does not look like a contract, and so would a spoilt one.
        if spoilt := [file for file in self._with_tools - files if file.exists()]:
            raise DefinitionError(f"{min(spoilt)} no longer has a tool. Mend it, or delete it.")
        self._with_tools = files
        return tools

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
        began = time.thread_time()
        for path in self._paths:
            for file in _files_in(path) if path.is_dir() else [path]:
                with suppress(OSError):
                    status = os.stat(file)
                    stamp[file] = (status.st_mtime_ns, status.st_size, status.st_ino)
        self.effort = time.thread_time() - began
        return stamp
