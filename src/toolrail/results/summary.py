"""Summaries by template: "{#orders} orders for {customer.name}"."""

import re
from typing import Any

from toolrail.core.errors import DefinitionError
from toolrail.results import paths
from toolrail.results.data import dump

_FIELD = re.compile(r"\{(#?)([^{}]*)\}")


def check_template(template: str) -> None:
    if set(_FIELD.sub("", template)) & set("{}"):
        raise DefinitionError(
            f"Cannot read the summary {template!r}. Write it like '{{#orders}} for {{user.name}}'."
        )
    paths.checked("The summary", [path for _, path in _FIELD.findall(template)], root=True)


def fill_template(template: str, data: Any) -> str:
    """Raises LookupError if the data lacks a field."""

    def field(match: re.Match[str]) -> str:
        counts, path = match.groups()
        values = [value for _, value in paths.find(data, paths.split(path))]
        if paths.MISSING in values:
            raise LookupError(f"The result has no field {path!r}.")
        if counts:
            return str(sum(len(v) if isinstance(v, list | dict) else 1 for v in values))
        return ", ".join(value if isinstance(value, str) else dump(value) for value in values)

    return _FIELD.sub(field, template)
