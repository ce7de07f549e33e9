"""The inside of a quoted string, whose escapes may be JSON's, Python's or plain mistakes."""

import re

from toolrail.arguments.parsing import Repairs

_JSON = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_PYTHON = re.compile(
    r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)", re.DOTALL
)
_CONTROL = re.compile(r"[\x00-\x1f]")
_SIMPLE = dict(zip('"\\/bfnrt', '"\\/\b\f\n\r\t', strict=True))
_DISPUTED_IN_SINGLE_QUOTES = "/av01234567\n"
"""Python reads these one way, and JSON or a literal backslash another."""


class AmbiguousEscape(Exception):
    """The string has two readings."""


def unescape(body: str, quote: str, repairs: Repairs) -> str:
    """Decode a string's body. Raises AmbiguousEscape, or UnicodeError for a lone surrogate."""
    if _CONTROL.search(body):
        repairs["control-character"] = None
    if "\\" not in body:
        return body
    python = quote == "'"
    kept_backslash = may_be_literal = False

    def decode(match: re.Match[str]) -> str:
        nonlocal kept_backslash, may_be_literal
        code = match[1]
        if code in (_DISPUTED_IN_SINGLE_QUOTES if python else "'"):
            raise AmbiguousEscape
        if code == "'":
            return code
        character = chr(int(code[1:], 16)) if len(code) > 1 else _SIMPLE.get(code)
        if character is None:
            kept_backslash = True
            return match[0]
        may_be_literal |= character < " " or code[0] in "xU"
        return character

    string = (_PYTHON if python else _JSON).sub(decode, body)
    if kept_backslash:
        # In C:\docs\notes, the backslash before d shows that \n need not be a line break.
        if may_be_literal:
            raise AmbiguousEscape
        repairs["invalid-escape"] = None
    return string.encode("utf-16", "surrogatepass").decode("utf-16")
