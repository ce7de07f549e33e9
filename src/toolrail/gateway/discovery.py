"""Tells a client without a token where to get one (RFC 9728, which MCP builds on)."""

from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

from starlette.datastructures import Headers
from starlette.types import Scope

from toolrail.core.result import Json
from toolrail.engine.engine import Engine
from toolrail.gateway.callers import tool_scopes

if TYPE_CHECKING:
    from toolrail.gateway.issuer import Issuer

METADATA = "/.well-known/oauth-protected-resource"


def challenge(issuer: "Issuer | None", scope: Scope) -> str:
    """What a WWW-Authenticate header begins with."""
    if issuer is None:
        return 'Bearer realm="toolrail"'
    return f'Bearer realm="toolrail", resource_metadata="{_base(issuer, scope)}{METADATA}/mcp"'


def metadata(issuer: "Issuer", engine: Engine, scope: Scope) -> Json:
    return {
        "resource": issuer.audience if _is_url(issuer) else f"{_base(issuer, scope)}/mcp",
        "authorization_servers": [issuer.url],
        "bearer_methods_supported": ["header"],
        "scopes_supported": sorted(tool_scopes(engine)),
    }


def _base(issuer: "Issuer", scope: Scope) -> str:
    """The gateway's public address. Behind a proxy, only the audience tells it."""
    if _is_url(issuer):
        return issuer.audience.removesuffix("/").removesuffix("/mcp")
    host = Headers(scope=scope)["host"]
    return f"{scope['scheme']}://{quote(host, ':[]')}{quote(scope.get('root_path', ''))}"


def _is_url(issuer: "Issuer") -> bool:
    return urlsplit(issuer.audience).scheme in ("http", "https")
