"""Lets pydantic read `typing.TypedDict` on Python 3.11, where it wants typing_extensions'."""

import dataclasses
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any, Generic, NotRequired, Required, get_args, get_origin, get_type_hints

import typing_extensions
from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema


def adopt_typed_dicts(annotations: Iterable[Any], namespace: Mapping[str, Any]) -> None:
    """Give each such class within the annotations a hook that points pydantic to a twin.

    A hook on the class is the only way to reach one that a user's dataclass holds.
    """
    pending, seen = list(annotations), set()
    while pending:
        annotation = pending.pop()
        pending += get_args(annotation)
        cls = get_origin(annotation) or annotation
        if not isinstance(cls, type) or cls in seen:
            continue
        seen.add(cls)
        if (
            typing_extensions.is_typeddict(cls)
            or dataclasses.is_dataclass(cls)
            or issubclass(cls, tuple)
        ):
            names = {**namespace, cls.__name__: cls}
            hints = get_type_hints(cls, localns=names, include_extras=True)
            pending += hints.values()
            if typing.is_typeddict(cls) and not hasattr(cls, "__get_pydantic_core_schema__"):
                _adopt(cls, hints)


def _adopt(cls: Any, hints: dict[str, Any]) -> None:
    fields = {}
    for name, hint in hints.items():
        marked = get_origin(hint) in (Required, NotRequired)
        fields[name] = hint if marked or name in cls.__required_keys__ else NotRequired[hint]
    body = {"__annotations__": fields, "__module__": cls.__module__, "__doc__": cls.__doc__}
    bases: list[Any] = [typing_extensions.TypedDict]
    if variables := getattr(cls, "__parameters__", ()):
        bases.append(Generic[*variables])  # type: ignore[index]
    twin: Any = types.new_class(cls.__name__, tuple(bases), exec_body=lambda ns: ns.update(body))
    if hasattr(cls, "__pydantic_config__"):
        twin.__pydantic_config__ = cls.__pydantic_config__

    def core_schema(source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return handler.generate_schema(twin[get_args(source)] if get_args(source) else twin)

    cls.__get_pydantic_core_schema__ = staticmethod(core_schema)
