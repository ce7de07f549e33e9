"""Keys made from a call's arguments, such as "weather_{city_id}"."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from toolrail.core.errors import DefinitionError
from toolrail.core.result import Json

_FIELD = re.compile(r"\{([^{}]*)\}")


class Template:
    """`{name}` is an argument, and `{order.id}` a field of one."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._paths = [tuple(field.split(".")) for field in _FIELD.findall(text)]
        if set(_FIELD.sub("", text)) & set("{}") or not all(map(all, self._paths)):
            raise DefinitionError(f"Cannot read the key {text!r}. Write it like 'order_{{id}}'.")

    def missing(self, parameters: Collection[str]) -> str | None:
        """Says which name is no parameter, if one is not."""
        for name, *_ in self._paths:
            if name not in parameters:
                known = ", ".join(parameters) or "none"
                return f"the key {self.text!r} names {name!r}, but the parameters are: {known}."
        return None

    def key(self, arguments: Json, canonical: Callable[[Json], bytes]) -> str:
        """Equal for values that mean the same, and never for others."""
        values = {f"{{{n}}}": _look_up(arguments, path) for n, path in enumerate(self._paths)}
        return f"{_FIELD.sub('{}', self.text)} {canonical(values).decode()}"


def _look_up(value: Any, path: tuple[str, ...]) -> Any:
    """An argument may be left out. A missing field raises: a typo must not give all one key."""
    value = value.get(path[0])
    for name in path[1:]:
        if value is None:
            break
        value = value[name] if isinstance(value, Mapping) else getattr(value, name)
    return value
