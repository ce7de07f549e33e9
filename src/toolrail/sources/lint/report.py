"""What the checks find."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
NAMES_SHOWN = 6


@dataclass(frozen=True)
class Finding:
    severity: Severity
    """An error cannot work, a warning makes models fail, and a note is good to know."""
    rule: str
    tool: str | None
    """None if it is about the whole set."""
    message: str
    fix: str


@dataclass(frozen=True)
class Report:
    findings: list[Finding]
    tokens: dict[str, int]
    """For each tool, roughly what its schema adds to every request."""

    @property
    def ok(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)


def some(names: Iterable[str]) -> str:
    listed = list(dict.fromkeys(names))
    more = len(listed) - NAMES_SHOWN
    return ", ".join(listed[:NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
