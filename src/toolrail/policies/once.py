"""One success for each business key."""

from collections.abc import Callable
from typing import Any

from toolrail.core.errors import DefinitionError
from toolrail.core.result import Json
from toolrail.core.template import Template
from toolrail.core.tool import Tool
from toolrail.policies.base import Host, LedgerSetting
from toolrail.policies.fitting import argument_names


class Once(LedgerSetting):
    """One success for each key, across sessions and callers, until it is undone or released.

    Args:
        key: A template over the arguments, such as "{order_id}", or a function of them.
    """

    def __init__(self, key: str | Callable[[Json], object]) -> None:
        if not (isinstance(key, str) or callable(key)):
            raise DefinitionError(f'Once takes a key such as "{{order_id}}", got {key!r}.')
        self.key = Template(key) if isinstance(key, str) else key

    def key_function(self, tool: Tool[..., Any], host: Host) -> Callable[[Json], str]:
        key, parameters = self.key, host.parameters(tool)
        prefix = f"{len(tool.name)}:{tool.name}"
        if not isinstance(key, Template):
            return lambda values: prefix + parameters.canonical({"": key(values)}).decode()
        names = argument_names(tool, host)
        if key.text in names:
            raise DefinitionError(
                f"Tool {tool.name!r} has Once({key.text!r}), which would let it run once in all. "
                f'Write Once("{{{key.text}}}").'
            )
        if problem := key.missing(names):
            raise DefinitionError(f"Tool {tool.name!r} cannot have Once: {problem}")
        return lambda values: prefix + key.key(values, parameters.canonical)
