"""One module for each page, with its template beside it."""

from toolrail.gateway.dashboard.pages import (
    canaries,
    case,
    evals,
    inbox,
    overview,
    search,
    tool,
    trace,
)

PAGES = (
    overview.PAGE,
    tool.PAGE,
    trace.PAGE,
    search.PAGE,
    canaries.PAGE,
    inbox.PAGE,
    inbox.COUNT,
    evals.PAGE,
    case.PAGE,
)
"""In the order of the menu."""
