"""Where an MCP server is, and which of its settings must never be shown."""

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from toolrail.core.errors import DefinitionError
from toolrail.runners.http.secrets import Secrets

_SECRET_NAME = re.compile(r"(?i)key|token|secret|pass|pwd|auth|cred|cookie|sig|session|private")
_SECRET_LOOK = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=.-]{16,}")
_URL_PASSWORD = re.compile(r"://[^/:@]*:([^/@]+)@")
_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?|")


class Endpoint:
    """A URL with its headers, or a command with its environment."""

    def __init__(
        self,
        server: str | Sequence[str | os.PathLike[str]],
        headers: Mapping[str, str],
        env: Mapping[str, str],
    ) -> None:
        self.headers, self.env = dict(headers), dict(env)
        self.url = server if isinstance(server, str) and re.match("https?://", server) else None
        self.command = [] if self.url else _words(server)
        if env if self.url else headers:
            raise DefinitionError("Give headers= with a URL, and env= with a command.")
        for name, value in (*headers.items(), *env.items()):
            if not isinstance(value, str) or (self.url and not _HEADER_VALUE.fullmatch(value)):
                raise DefinitionError(f"The value of {name} is missing, or is not plain text.")
        address = urlsplit(self.url or "")
        self.name = address.netloc.rpartition("@")[2] or os.path.basename(self.command[0])
        """For messages. A URL's path or a command's arguments may hold a key."""
        settings = [*headers.items(), *env.items(), *parse_qsl(address.query), ("", self.url or "")]
        secrets = Secrets(secret for setting in settings for secret in _secrets(*setting))
        self.scrub: Callable[[Any], Any] = secrets.from_data if secrets.values else _unchanged
        """Text or JSON data, without the secrets that a server may have echoed."""


def _unchanged(data: Any) -> Any:
    return data


def _words(command: str | Sequence[str | os.PathLike[str]]) -> list[str]:
    try:
        words = (
            shlex.split(command) if isinstance(command, str) else [os.fspath(w) for w in command]
        )
    except (TypeError, ValueError):
        words = []
    if not words:
        raise DefinitionError('An MCP server is a URL, or a command such as "python server.py".')
    return words


def _secrets(name: str, value: str) -> list[str]:
    """Blanking every setting would spoil results that name a folder or a region."""
    found = _URL_PASSWORD.findall(value)
    if _SECRET_NAME.search(name) or _SECRET_LOOK.fullmatch(value):
        found += [value, value.rpartition(" ")[2]]  # the token of "Bearer token" too
    return found
