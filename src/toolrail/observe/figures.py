"""Durations and shares, as reports and pages write them."""


def duration(ms: float | None) -> str:
    if ms is None:
        return "-"
    if ms >= 999.5:
        return f"{ms / 1000:.1f} s"
    return f"{ms:.0f} ms" if ms >= 10 else f"{ms:.2f} ms"


def percent(share: float | None) -> str:
    """Never 100% or 0% by rounding."""
    if share is None:
        return "-"
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"
