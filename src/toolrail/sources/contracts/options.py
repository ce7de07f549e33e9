"""The keys of a contract that become a tool's options, whatever the tool runs."""

from dataclasses import replace

from toolrail import policies
from toolrail.core.result import Json
from toolrail.policies.base import BuiltIn
from toolrail.sources.contracts.format import OPTION_KEYS
from toolrail.sources.contracts.mistakes import Place
from toolrail.sources.contracts.policies import policies_from, seconds_of_timeout

Placed = list[tuple[Place, BuiltIn]]


def options_at(settings: Json, place: Place) -> tuple[Json, Placed]:
    """Also gives where each policy was written. Keys with mistakes are passed over."""
    options = {k: settings[k] for k in OPTION_KEYS if k in settings and place.at(k).is_sound}
    placed: Placed = []
    if "cost_per_call" in options:
        with (here := place.at("cost_per_call")).catching():
            placed.append((here, policies.Cost(options.pop("cost_per_call"))))
    if "after" in options:
        placed += policies_from("after", options.pop("after"), place.at("after"))
    written = settings.get("policies")
    for key, value in written.items() if isinstance(written, dict) else ():
        here = place.at("policies", key)
        if here.has_failed:
            continue
        if key != "timeout":
            placed += policies_from(key, value, here)
        else:
            with here.catching():
                options["timeout"] = seconds_of_timeout(value)
    if placed or "policies" in options:
        options["policies"] = [policy for _, policy in placed]
    return options, placed


def with_output_schema(listed: list[BuiltIn], schema: Json) -> list[BuiltIn]:
    """A tool has one `Check`, so the schema joins it."""
    check = next((p for p in listed if isinstance(p, policies.Check)), policies.Check())
    return [*(p for p in listed if p is not check), replace(check, schema=schema)]
