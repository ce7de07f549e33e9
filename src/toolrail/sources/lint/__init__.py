"""Finds what makes models fail with a set of tools, before any model is asked."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from toolrail.engine.engine import Engine
from toolrail.policies.shape import answers_for_itself
from toolrail.sources.lint import parameters, providers, tools, twins
from toolrail.sources.lint.report import SEVERITIES, Finding, Report
from toolrail.sources.lint.text import estimate_tokens
from toolrail.sources.offers import Offer, offers_of

__all__ = ["Finding", "Report", "lint"]

_CHECKS: Sequence[Callable[[Sequence[Offer]], Iterable[Finding]]] = (
    tools.check,
    parameters.check,
    twins.check,
    providers.check,
)


def lint(*sources: Engine | Iterable[Callable[..., Any]]) -> Report:
    """Check engines or lists of tools as one set, the way that a model would be shown them."""
    engines = [source if isinstance(source, Engine) else Engine(source) for source in sources]
    offers = offers_of(engines)
    places = {offer.tool.name: place for place, offer in enumerate(offers)}
    built_in = {offer.tool.name for offer in offers if answers_for_itself(offer.tool)}
    found = (finding for check in _CHECKS for finding in check(offers))
    findings = sorted(
        (f for f in found if f.severity == "error" or f.tool not in built_in),
        key=lambda f: (places.get(f.tool or "", len(offers)), SEVERITIES.index(f.severity)),
    )
    return Report(findings, {o.tool.name: estimate_tokens(o.declaration) for o in offers})
