"""Where an engine sends its calls."""

import math
import os
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from toolrail.core.errors import DefinitionError
from toolrail.core.tool import Tool
from toolrail.runners.base import RunnerHost

LOCAL = "local"
PORT = 7233
FORM = (
    "The Temporal URL must be like 'temporal://host:7233/namespace?queue=NAME&heartbeat=SECONDS', "
    f"with 'temporals://' for TLS, or '{LOCAL}' to run the tools in this process."
)


class Address(NamedTuple):
    """What is None comes from Temporal's own settings."""

    target: str | None = None
    namespace: str | None = None
    tls: bool = False
    queue: str = "toolrail"
    """For the tools that name none."""
    heartbeat: float = 10.0
    """Seconds of silence after which a worker counts as lost."""

    def queue_of(self, tool: Tool[..., Any], host: RunnerHost) -> str:
        named = (getattr(policy, "task_queue", None) for policy in host.applied[tool])
        return next(filter(None, named), self.queue)


def address_of(host: RunnerHost) -> Address | None:
    """None if the tools run here."""
    return host.shared(Address, lambda: _read(host.temporal_url))


def _read(url: str | None) -> Address | None:
    url = url or os.environ.get("TOOLRAIL_TEMPORAL", "")
    if not isinstance(url, str):
        raise DefinitionError(FORM)
    if not (url := url.strip()):
        return Address()
    if url == LOCAL:
        return None
    try:
        return _parse(url)
    except ValueError:
        raise DefinitionError(FORM) from None  # which does not quote it: it may hold a password


def _parse(url: str) -> Address:
    parts, usual = urlsplit(url), Address()
    options = dict(parse_qsl(parts.query, keep_blank_values=True))
    queue = options.pop("queue", usual.queue)
    heartbeat = float(options.pop("heartbeat", usual.heartbeat))
    is_plain = parts.hostname and "@" not in parts.netloc and queue and not options
    if not (is_plain and parts.scheme in ("temporal", "temporals") and 1 <= heartbeat < math.inf):
        raise ValueError(url)
    target = parts.netloc if parts.port else f"{parts.netloc.rstrip(':')}:{PORT}"
    namespace = unquote(parts.path.strip("/")) or None
    return Address(target, namespace, parts.scheme == "temporals", queue, heartbeat)
