"""Checks of what a tool says of itself: its name, description and effect."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from toolrail.policies.once import Once
from toolrail.policies.undo import Undo
from toolrail.sources.lint.report import Finding
from toolrail.sources.lint.text import length_in_words, terms
from toolrail.sources.offers import Offer

FEWEST_WORDS = 4
MOST_TOOLS = 20
ROUTER = "find_tools"

_SAYS_NO_ARGUMENTS = re.compile(
    r"(?i)\b(no|without|not (take|need|require|accept))( \w+)? (arg|param|input)"
    r"|[无無不没沒].{0,5}(参数|參數|入参|输入)|引数(なし|不要|は不要|はありません)"
)
_NAMES_ARGUMENTS = ("properties", "additionalProperties", "patternProperties", "required")
_COMBINING = ("$ref", "allOf", "anyOf", "oneOf")


def check(offers: Sequence[Offer]) -> Iterator[Finding]:
    for offer in offers:
        yield from _description(offer)
        yield from _effect(offer)
    names = Counter(offer.declaration.name for offer in offers)
    for name in (name for name, times in names.items() if times > 1):
        yield Finding(
            "error",
            "duplicate-name",
            name,
            "Several sources have this name.",
            "Rename or drop one.",
        )
    if len(offers) > MOST_TOOLS and ROUTER not in names:
        yield Finding(
            "warning",
            "too-many-tools",
            None,
            f"{len(offers):,} tools are offered with no routing. Past {MOST_TOOLS}, models choose "
            "wrongly more often.",
            "Load only the tools that the task needs, or give them scopes so that each caller "
            "sees fewer.",
        )


def _description(offer: Offer) -> Iterator[Finding]:
    name, (_, text, schema) = offer.tool.name, offer.declaration
    if not text.strip():
        fault = "It has no description."
    elif length_in_words(text) < FEWEST_WORDS:
        fault = f"Its description is only {text.strip()!r}."
    else:
        fault = "Its description only repeats its name." if terms(text) <= terms(name) else ""
    if fault:
        fix = "Say what it does, when to use it, and what it returns."
        yield Finding("warning", "thin-description", name, fault, fix)
    takes_arguments = any(map(schema.get, (*_NAMES_ARGUMENTS, *_COMBINING)))
    if not takes_arguments and not _SAYS_NO_ARGUMENTS.search(text):
        yield Finding(
            "warning",
            "no-arguments",
            name,
            "It lists no parameters and does not say so. Models invent some.",
            'Add "Takes no arguments." to its description.',
        )


def _effect(offer: Offer) -> Iterator[Finding]:
    tool = offer.tool
    guarded = tool.idempotent or any(isinstance(policy, Once | Undo) for policy in tool.policies)
    if tool.effect is None:
        yield Finding(
            "warning",
            "undeclared-effect",
            tool.name,
            "It declares no effect, so it runs alone and is never retried.",
            'Declare its effect: "pure", "read" or "write".',
        )
    elif tool.effect == "write" and not guarded:
        yield Finding(
            "warning",
            "unguarded-write",
            tool.name,
            "It is a write with neither a key nor an undo, so nothing stops or mends a repeat.",
            "Give it a Once key or an Undo, or declare it idempotent if it is safe to repeat.",
        )
