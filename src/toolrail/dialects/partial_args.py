"""Building an argument object from Gemini's `partialArgs`: values addressed by JSON path."""

import re
from typing import Any

from toolrail.core.result import Json
from toolrail.dialects.data import MAX_DEPTH, joined

Path = tuple[str | int, ...]

_STEP = re.compile(
    r"""\.(?P<name>[^.\[]+)|\[(?P<index>[0-9]{1,9})\]"""
    r"""|\[(?P<quote>['"])(?P<quoted>(?:\\.|(?!(?P=quote))[^\\])*)(?P=quote)\]""",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


class PartialArguments:
    def __init__(self) -> None:
        self.sound = True
        """Every value so far had a place to go."""
        self._values: dict[Path, Any] = {}
        self._open: set[Path] = set()

    @property
    def open(self) -> bool:
        """Some string was to be continued, and was not."""
        return bool(self._open)

    def add(self, json_path: str, value: Any, will_continue: bool) -> None:
        path = _parse_path(json_path)
        if not path:
            self.sound = False
        elif not isinstance(value, str):
            self._values[path] = value
        else:
            if not isinstance(self._values.get(path), list):
                self._values[path] = []
            self._values[path].append(value)
            (self._open.add if will_continue else self._open.discard)(path)

    def build(self) -> Json:
        root: Json = {}
        for path, value in self._values.items():
            self.sound &= _place(root, path, joined(value) if isinstance(value, list) else value)
        return root


def _parse_path(text: str) -> Path | None:
    text = text[1:] if text.startswith("$") else f".{text}"
    path: list[str | int] = []
    at = 0
    while at < len(text):
        step = _STEP.match(text, at)
        if step is None or len(path) > MAX_DEPTH:
            return None
        if step["index"]:
            path.append(int(step["index"]))
        else:
            path.append(step["name"] or joined([_ESCAPE.sub(_unescape, step["quoted"])]))
        at = step.end()
    return tuple(path)


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _CONTROLS.get(code, code)


def _place(root: Json, path: Path, value: Any) -> bool:
    """False if the path clashes with an earlier one, or skips an element of a list."""
    node: Any = root
    for step, following in zip(path, (*path[1:], None), strict=True):
        child = value if following is None else [] if isinstance(following, int) else {}
        if isinstance(step, str) and isinstance(node, dict):
            node = node.setdefault(step, child)
        elif isinstance(step, int) and isinstance(node, list) and step <= len(node):
            if step == len(node):
                node.append(child)
            node = node[step]
        else:
            return False
    return node is value
