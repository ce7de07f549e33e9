"""A request with gaps for arguments, which can fill the gaps and change nothing else."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from toolrail.core.errors import DefinitionError, Refusal
from toolrail.core.result import Json
from toolrail.runners.http import styles
from toolrail.runners.http.bodies import Body, unstyled
from toolrail.runners.http.secrets import basic
from toolrail.runners.http.styles import Parameter

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
"""What a method or a header's name is made of."""

_HEADER_VALUE = re.compile(r"[^\x00-\x08\x0a-\x1f\x7f]*")
_ONLY_DOTS = re.compile(r"[.\x00- ]*(;.*)?|\.+[?#\x00].*", re.DOTALL)
"""What some server reads as nothing, `.` or `..`, where it is a part of a path."""
_QUERY_GAP = re.compile(r"([^{}=]+)=\{([^{}]+)\}")
_KEPT_IN_URLS = "!$%&'()*+,/:;=?@[]"
_USUAL_HEADERS = {
    "accept": "application/json, */*;q=0.8",
    "accept-encoding": "gzip, deflate",
    "user-agent": "toolrail",
}


class Request(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    """By their names in lower case."""
    content: bytes | None = None


class Template:
    """Its errors never quote the URL or a header's value, which may hold a secret."""

    def __init__(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        parameters: Mapping[str, Parameter],
        body: Body | None,
    ) -> None:
        if not TOKEN.fullmatch(method):
            raise DefinitionError(f"{method!r} is not an HTTP method. Use one such as GET or POST.")
        self.method = method.upper()
        open_to_arguments = {p.name.lower() for p in parameters.values() if p.place == "header"}
        self._defaults = {k: v for k, v in _USUAL_HEADERS.items() if k in open_to_arguments}
        self.headers = {k: v for k, v in _USUAL_HEADERS.items() if k not in self._defaults} | {
            name.lower(): _fixed_header(name, value) for name, value in headers.items()
        }
        self._origin, path, query = self._split(url)
        pieces = PLACEHOLDER.split(path or "/")
        query, in_query = _query_gaps(query, taken={*parameters, *pieces[1::2]})
        parameters = {**parameters, **in_query}
        self.query_placeholders = tuple(in_query)
        self._query = [quote(query, _KEPT_IN_URLS)] if query else []
        self._fixed_names = {name.lower() for name, _ in parse_qsl(query, keep_blank_values=True)}
        self._declared_names = {p.name for p in parameters.values() if p.place == "query"}
        self._parameters = parameters
        self._body = body
        self._literals = [quote(piece, _KEPT_IN_URLS) for piece in pieces[::2]]
        declared = {p.name: (key, p) for key, p in parameters.items() if p.place == "path"}
        self._gaps = [
            declared.get(name) or (name, Parameter(name, "path", "simple", explode=False))
            for name in pieces[1::2]
        ]
        self.placeholders = tuple(dict.fromkeys(argument for argument, _ in self._gaps))

    def _split(self, url: str) -> tuple[str, str, str]:
        if PLACEHOLDER.search(re.split(r"(?<![:/])/|[?#]", url, maxsplit=1)[0]):
            raise DefinitionError(
                "The URL has a placeholder in its scheme or host, which would let the model "
                "choose where requests go. Keep placeholders in the path."
            )
        try:
            parts = urlsplit(url.strip())
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or " " in parts.netloc:
            raise DefinitionError("The URL must begin with http:// or https:// and a valid host.")
        if parts.username is not None:
            login = basic(unquote(parts.username), unquote(parts.password or ""))
            self.headers.setdefault("authorization", login)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", parts.path, parts.query

    def fill(self, arguments: Json) -> Request:
        """Raises Refusal for a value that cannot be sent safely."""
        url = self._origin + self._literals[0]
        for (name, parameter), literal in zip(self._gaps, self._literals[1:], strict=True):
            url += _segment(name, parameter, arguments.get(name)) + literal
        headers, query, fields = self.headers.copy(), self._query.copy(), {}
        for name, value in arguments.items():
            if name in self.placeholders:
                continue
            declared = self._parameters.get(name)
            if declared is None and self._body is not None:
                fields[name] = value
            elif declared is None or declared.place == "query":
                query += self._for_query(name, declared or unstyled(name, value), value)
            elif value is not None:
                _add_header(headers, name, declared, value)
        if self._defaults:
            headers = self._defaults | headers
        content = None
        if self._body is not None and (encoded := self._body.encode(fields)):
            headers.setdefault("content-type", encoded[0])
            content = encoded[1]
        return Request(self.method, f"{url}?{'&'.join(query)}" if query else url, headers, content)

    def _for_query(self, name: str, parameter: Parameter, value: Any) -> list[str]:
        pairs = styles.pairs(parameter, value)
        for escaped, _ in pairs:
            key = unquote(escaped)
            # Many servers ignore case, and read `key[0]` as `key`.
            fixed = not self._fixed_names.isdisjoint((key.lower(), key.lower().partition("[")[0]))
            if fixed or (key != parameter.name and key in self._declared_names):
                raise _refusal(name, f"cannot set {key!r:.80}. Leave that out.")
        return list(map("=".join, pairs))


def _query_gaps(query: str, taken: set[str]) -> tuple[str, dict[str, Parameter]]:
    """The fixed part of a query, and the parameter of each argument that fills a `key={name}`."""
    fixed, gaps = [], {}
    for pair in query.split("&"):
        whole = _QUERY_GAP.fullmatch(pair)
        if whole and whole[2] not in taken and whole[2] not in gaps:
            gaps[whole[2]] = Parameter(unquote(whole[1]))
        elif gap := PLACEHOLDER.search(pair):
            raise DefinitionError(
                f"The URL has {gap[0]} in its query. There, a placeholder must be a whole value, "
                f"as in key={gap[0]}, and be used nowhere else."
            )
        else:
            fixed.append(pair)
    return "&".join(fixed), gaps


def _segment(name: str, parameter: Parameter, value: Any) -> str:
    segment = "" if value is None else styles.joined(parameter, value)
    # Encoding is not enough: servers and proxies decode a path before routing it, some twice.
    decoded = unquote(unquote(unquote(segment)))
    if parameter.style == "matrix":
        decoded = decoded.removeprefix(";")
    for part in decoded.replace("\\", "/").split("/"):
        if _ONLY_DOTS.fullmatch(part):
            raise _refusal(
                name,
                "goes into a URL's path, so neither it nor a part between slashes can be empty "
                "or only dots.",
            )
    return segment


def _add_header(headers: dict[str, str], name: str, parameter: Parameter, value: Any) -> None:
    if parameter.place == "cookie":
        cookies = list(map("=".join, styles.pairs(parameter, value)))
        if cookies:
            headers["cookie"] = "; ".join(filter(None, [headers.get("cookie"), *cookies]))
        return
    line = styles.joined(parameter, value)
    if not _HEADER_VALUE.fullmatch(line):
        raise _refusal(name, "goes into a header, so it must be one line of text.")
    headers.setdefault(parameter.name.lower(), line.strip())


def _fixed_header(name: str, value: str) -> str:
    if not TOKEN.fullmatch(name):
        raise DefinitionError(f"{name!r} is not a header's name. Use letters, digits and hyphens.")
    if not isinstance(value, str) or not _HEADER_VALUE.fullmatch(value.strip()):
        raise DefinitionError(f"The header {name} must be one line of text.")
    return value.strip()


def _refusal(name: str, problem: str) -> Refusal:
    return Refusal("invalid_arguments", f"{name!r} {problem}", (name,))
