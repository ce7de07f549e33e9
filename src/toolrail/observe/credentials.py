"""Credentials that can be told by their name or their look."""

import re
from collections.abc import Callable

from toolrail.runners.http.secrets import MASK

_NAME = (
    r"(?:pass(?:word|wd|phrase|code)|pwd|secret|credentials?|authorization|cookie|cvv|cvc"
    r"|(?:api|access|secret|private|signing|account|subscription)[-_ ]?key|card[-_ ]?number"
    r"|(?<!page)(?<!page[-_])(?<!next)(?<!next[-_])token)"
)
_IS_NAME = re.compile(rf"{_NAME}(?:[-_]?(?:hash|value|confirmation|\d))?$", re.IGNORECASE)
_VALUE = (
    r"""\\"(?:[^\\]|\\[^"])*|"(?:[^"\\]|\\.)*|'(?:[^'\\]|\\.)*|(?:bearer |basic )?[^\s&,;"'}]+"""
)


def after(names: str) -> re.Pattern[str]:
    """Finds the value that follows one of these names, as in JSON, code, a header or a URL."""
    return re.compile(rf"""(?:{names})\\?["']?\s{{0,8}}[:=]\s{{0,8}}({_VALUE})""", re.IGNORECASE)


_AFTER_A_NAME = after(_NAME)
_BY_LOOK = re.compile(
    r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?s:.*?)(?:-----END [A-Z ]{0,40}-----|\Z))"
    r"|://[^\s/:@]{0,200}:([^\s/]{1,200})@"
    r"|\b[Bb]earer ((?=[A-Za-z]{0,40}[-\d._~+/=])[-\w.~+/=]{8,})"
    r"|\bBasic ((?=[A-Z]?[a-z]{0,40}[A-Z\d+/=][a-z]{0,40}[A-Z\d+/=])[A-Za-z\d+/=]{12,})"
    r"|(?<![A-Za-z\d])((?:sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|hf_|npm_"
    r"|xox[abeprs]-|AIza|ya29\.)[-\w]{16,}|A[KS]IA[A-Z\d]{16}|eyJ[-\w]{8,500}\.[-\w.]{8,})"
)
_HINTS = (
    *("pass", "pwd", "secret", "credential", "authorization", "cookie", "cvv", "cvc", "key"),
    *("card", "token", "://", "bearer ", "basic ", "sk-", "k_live_", "k_test_", "whsec_", "ghp_"),
    *("gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "hf_", "npm_", "xox", "aiza"),
    *("ya29.", "akia", "asia", "eyj", "\\u"),
)


def may_hold_one(text: str) -> bool:
    """A quick look, which spares most texts the patterns."""
    return any(map(text.lower().__contains__, _HINTS))


def is_name(key: str) -> bool:
    return _IS_NAME.search(key[-40:]) is not None


def redact(text: str, found: Callable[[str], object]) -> str:
    """`found` hears of each credential."""
    if not may_hold_one(text):
        return text
    return replace(_AFTER_A_NAME, replace(_BY_LOOK, text, found), found)


def replace(pattern: re.Pattern[str], text: str, found: Callable[[str], object]) -> str:
    """The last group that matches is the secret."""

    def mask(match: re.Match[str]) -> str:
        group = match.lastindex or 0
        secret = match[group].lstrip("\\\"'")
        if not secret or secret.startswith(MASK):
            return match[0]
        found(secret)
        end = match.end(group) - match.start()
        return f"{match[0][: end - len(secret)]}{MASK}{match[0][end:]}"

    return pattern.sub(mask, text)
