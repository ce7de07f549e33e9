"""What each provider would reject, by what its export has to change."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from toolrail.core.result import Json
from toolrail.dialects.export import subsets
from toolrail.dialects.export.keywords import CONSTRAINTS, walk, words
from toolrail.dialects.export.providers import PROVIDERS, strict_schemas
from toolrail.dialects.export.reducer import reduce_schema
from toolrail.dialects.export.subsets import NotStrict
from toolrail.sources.lint.report import Finding, some
from toolrail.sources.offers import Offer

_STRICT = {"OpenAI": subsets.OPENAI_STRICT, "Anthropic": subsets.ANTHROPIC_STRICT}
# Exports move and respell these, and lose nothing by it.
_REWRITTEN = words(
    "type properties required additionalProperties items allOf anyOf oneOf enum const"
)


def check(offers: Sequence[Offer]) -> Iterator[Finding]:
    for offer in offers:
        yield from _every_export(offer)
        yield from _subsets(offer)
    declarations = [offer.declaration for offer in offers]
    together = strict_schemas(declarations, subsets.ANTHROPIC_STRICT)
    if left_out := sum(isinstance(o, NotStrict) and str(o).endswith("request") for o in together):
        yield Finding(
            "note",
            "not-strict",
            None,
            f"Anthropic's caps on one strict request leave {left_out:,} of the tools plain.",
            "List first the tools that most need to be strict, and have fewer optionals.",
        )
    for provider in PROVIDERS.values():
        if provider.most_tools and len(offers) > provider.most_tools:
            yield Finding(
                "warning",
                "provider-rejects",
                None,
                f"{provider.dialect} rejects a request with over {provider.most_tools} tools.",
                "Offer fewer at once.",
            )


def _every_export(offer: Offer) -> Iterator[Finding]:
    name, (shown, _, schema) = offer.tool.name, offer.declaration
    if shown != name:
        yield Finding(
            "note",
            "renamed",
            name,
            f"Providers reject its name, so models see {shown}.",
            "Use up to 64 ASCII letters, digits, _ and -.",
        )
    if refused := sorted(subsets.REFUSED_AT_ROOT.intersection(schema) - {"allOf"}):
        yield Finding(
            "warning",
            "provider-rejects",
            name,
            f"Providers reject {some(refused)} at the top level, so every export says it in words.",
            "Split the tool, or move the choice into one parameter.",
        )


def _subsets(offer: Offer) -> Iterator[Finding]:
    name, schema = offer.tool.name, offer.declaration.parameters
    exports = {"Gemini": reduce_schema(schema, subsets.GEMINI)}
    reasons = defaultdict(list)
    for label, subset in _STRICT.items():
        [outcome] = strict_schemas([offer.declaration], subset)
        if isinstance(outcome, NotStrict):
            reasons[str(outcome)].append(label)
        else:
            exports[f"{label} strict"] = outcome
    for reason, labels in reasons.items():
        yield Finding(
            "warning",
            "not-strict",
            name,
            f"It cannot be strict for {' or '.join(labels)}, and goes plain: {reason}.",
            "For strict calls, give each value a type, list each object's keys, and keep the "
            "schema small and free of recursion.",
        )
    whole = _constraints(reduce_schema(schema, subsets.PLAIN))
    losses = [
        f"{label}: {some(sorted(keyword for keyword, _ in lost))}"
        for label, exported in exports.items()
        if (lost := whole - _constraints(exported))
    ]
    if losses:
        yield Finding(
            "note",
            "restated",
            name,
            f"Some exports drop these keywords, or say them in words ({'; '.join(losses)}).",
            "Calls are still validated in full. If models often break the rule, say it plainly "
            "in the description.",
        )


def _constraints(schema: Json) -> set[tuple[str, object]]:
    return {
        (keyword, None if isinstance(value, dict | list) else value)
        for node in walk(schema)
        for keyword, value in node.items()
        if keyword in CONSTRAINTS and keyword not in _REWRITTEN
    }
