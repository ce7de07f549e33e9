"""A tool's annotated return type: checks values against it, and rebuilds them from JSON."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from types import UnionType
from typing import Any, Union, get_args, get_origin

from pydantic_core import ErrorDetails, ValidationError

from toolrail.arguments.signature import Signature
from toolrail.arguments.type_hints import Hints
from toolrail.arguments.wording import MAX_COUNTED, Problem
from toolrail.core.result import Json
from toolrail.core.tool import Tool
from toolrail.results.data import parse

_NAME = "return_"
_BY_ANY_NAME: dict[str, Any] = {"by_alias": True, "by_name": True}
_USER_CODE = frozenset({"function-before", "function-after", "function-wrap", "function-plain"})
# Other messages may quote the value, which may be hidden from the model.
_PLAIN_ERRORS = ("_type", "_than", "_than_equal", "too_short", "too_long", "literal_error", "enum")


class ReturnType:
    """Nothing is built until it is first used."""

    def __init__(self, tool: Tool[..., Any]) -> None:
        self._tool = tool

    def load(self, text: str) -> Any:
        """The value as the annotated type, or as plain JSON data if it does not fit one."""
        if self._hints is not None:
            with suppress(Exception):  # a user's validator may raise anything
                return self._from_json(self._hints, text)
        return parse(text)

    def problems(self, value: Any, text: str) -> list[Problem]:
        """There are none if either the value or its JSON text can be read as the type."""
        if isinstance(value, self.sure_classes) or (hints := self._hints) is None:
            return []
        with suppress(Exception):
            own = _copied(value) if hints.traits & _USER_CODE else value
            hints.adapter.validator.validate_python({_NAME: own}, **_BY_ANY_NAME)
            return []
        try:
            self._from_json(hints, text)
        except ValidationError as error:
            data = parse(text)
            details = error.errors(include_url=False, include_input=False)[:MAX_COUNTED]
            return [_problem(detail, data) for detail in details]
        except Exception:
            return [Problem((), "did not pass its type's own check")]
        return []

    @property
    def schema(self) -> Json | None:
        """The JSON Schema of the type, if it has one."""
        if self._hints is not None:
            with suppress(Exception):  # a class that only Python can check
                whole = self._hints.json_schema()
                return {"$defs": whole.get("$defs", {}), **whole["properties"][_NAME]}
        return None

    @property
    def written_schema(self) -> Json | None:
        """The same for a value as it is written: with computed fields, without excluded ones."""
        if self._hints is not None:
            with suppress(Exception):
                whole = self._hints.adapter.json_schema(mode="serialization")
                return {"$defs": whole.get("$defs", {}), **whole["properties"][_NAME]}
        return None

    @cached_property
    def sure_classes(self) -> tuple[type, ...]:
        """Every instance of these fits, and needs no closer look."""
        annotation = self._signature[0]
        if annotation in (Any, type(None)):
            return (object,)
        is_union = get_origin(annotation) in (Union, UnionType)
        choices = get_args(annotation) if is_union else [annotation]
        return tuple(filter(None, map(_sure_class, choices)))

    def _from_json(self, hints: Hints, text: str) -> Any:
        return hints.adapter.validator.validate_json(f'{{"{_NAME}":{text}}}', **_BY_ANY_NAME)[_NAME]

    @cached_property
    def _signature(self) -> tuple[Any, dict[str, Any]]:
        """The annotation, resolved just as a parameter's would be, and the names in its scope."""

        def stand_in() -> None: ...

        with suppress(Exception):
            annotation = inspect.signature(self._tool.function).return_annotation
            vars(stand_in).update(
                __wrapped__=self._tool.function,
                __signature__=inspect.Signature([_parameter(annotation)]),
            )
            signature = Signature(stand_in, self._tool.namespace)
            if annotation is not inspect.Signature.empty and not signature.unresolved:
                return signature.parameters[0].annotation, signature.namespace
        return Any, {}

    @cached_property
    def _hints(self) -> Hints | None:
        annotation, namespace = self._signature
        if annotation is Any:
            return None
        try:
            hints = Hints([_parameter(annotation)], namespace)
        except Exception:  # it has no JSON form
            return None
        return None if "generator" in hints.traits else hints


def _sure_class(annotation: Any) -> Any:
    if annotation in (dict[str, Any], list[Any]):
        return get_origin(annotation)
    try:
        isinstance(None, annotation)
    except TypeError:  # a generic, a TypedDict or a Protocol
        return None
    return annotation


def _parameter(annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(_NAME, inspect.Parameter.KEYWORD_ONLY, annotation=annotation)


def _copied(value: Any) -> Any:
    """A user's validator may edit the dicts and lists that it is given."""
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if isinstance(value, list) else value


def _problem(error: ErrorDetails, data: Any) -> Problem:
    kind, steps = error["type"], error["loc"][1:]
    if kind == "missing":
        return Problem((*_real_steps(steps[:-1], data), *steps[-1:]), "is missing")
    plain = kind.endswith(_PLAIN_ERRORS) and error["msg"].startswith("Input should")
    fault = error["msg"].removeprefix("Input ") if plain else f"is not valid ({kind})"
    return Problem(_real_steps(steps, data), fault)


def _real_steps(steps: Sequence[Any], data: Any) -> tuple[str | int, ...]:
    """Pydantic mixes the names of a union's choices into its paths."""
    real = []
    for step in steps:
        if isinstance(data, dict | list):
            with suppress(LookupError, TypeError):
                data = data[step]
                real.append(step)
    return tuple(real)
