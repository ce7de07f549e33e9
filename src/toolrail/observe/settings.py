"""What an engine records."""

from dataclasses import dataclass

from toolrail.core.errors import DefinitionError
from toolrail.core.limits import DAY


@dataclass(frozen=True, kw_only=True)
class Recording:
    """Pass as `Engine(record=...)`. Counts cover every call, whatever is set here."""

    samples_per_minute: float = 60
    """Ordinary calls of each tool, and ordinary runs, whose details are kept. A minute's worth
    may come at once. `math.inf` keeps all."""
    slow: float = 1.0
    """Seconds from which a call's details are always kept."""
    keep_details: float = 7 * DAY
    keep_counts: float = 30 * DAY

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            may_be_zero = name == "samples_per_minute"
            if not (isinstance(value, int | float) and (value > 0 or (may_be_zero and value == 0))):
                least = "zero or more" if may_be_zero else "above zero"
                raise DefinitionError(f"Recording.{name} must be {least}, got {value!r}.")
