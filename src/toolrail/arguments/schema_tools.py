"""Parameters that come from a JSON Schema, validated by jsonschema-rs."""

from inspect import Parameter
from typing import TYPE_CHECKING, Any

import jsonschema_rs
from jiter import from_json, to_json

from toolrail.arguments.parameters import Parameters
from toolrail.arguments.signature import Signature
from toolrail.core.errors import DefinitionError
from toolrail.core.limits import Limits
from toolrail.core.result import Json
from toolrail.core.subschemas import follow, keyed_children, pointers_within, rebase
from toolrail.core.tool import Tool

if TYPE_CHECKING:
    from toolrail.arguments.shapes import Shape

# A top level with any of these has its own say about names that it does not list.
_SPEAKS_OF_OTHER_NAMES = frozenset(
    {"additionalProperties", "unevaluatedProperties", "patternProperties", "propertyNames"}
    | {"$ref", "$dynamicRef", "allOf", "anyOf", "oneOf", "if", "dependentSchemas", "dependencies"}
)
_BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


def validator_for(schema: Json, formats: bool = True) -> "jsonschema_rs.Validator":
    """A validator that fetches nothing and echoes no value. Raises ValueError."""
    try:
        return jsonschema_rs.validator_for(
            schema, validate_formats=formats, offline=True, mask="the value"
        )
    except jsonschema_rs.ReferencingError as error:
        raise ValueError(error.message) from error


class SchemaParameters(Parameters):
    def __init__(self, tool: "Tool[..., object]", limits: Limits) -> None:
        signature = Signature(tool.function, tool.namespace)
        super().__init__(tool, signature, limits)
        self._document = document = _object_schema(tool.parameters)
        try:
            self._validator = _compile(document)
        except ValueError as error:
            raise _invalid_schema(error) from error
        self._declared = _declared_names(document)
        self._closed = "properties" in document and not _SPEAKS_OF_OTHER_NAMES & document.keys()
        self._fit_handler(signature)

    def _fit_handler(self, signature: Signature) -> None:
        """Work out which names may and must be sent, so that no call fails with a TypeError."""
        named = {p.name: p for p in signature.parameters if p.kind in _BY_NAME}
        takes_any = any(p.kind is Parameter.VAR_KEYWORD for p in signature.parameters)
        for name in self._declared:
            if name == self.context_name:
                raise DefinitionError(
                    f"{name!r} is both a property of the schema and the handler's Context "
                    "parameter. Rename the Context parameter."
                )
            if name not in named and not takes_any:
                raise DefinitionError(
                    f"the handler cannot accept the schema's property {name!r}. Add a parameter "
                    "of that name, or **kwargs."
                )
        self._needed = {name: None for name, p in named.items() if p.default is Parameter.empty}
        self._allowed = self._declared if self._closed else None if takes_any else named
        sealed = self._closed or (
            self._document.get("additionalProperties") is False
            and "patternProperties" not in self._document
        )
        for name in self._needed:
            if sealed and name not in self._declared:
                raise DefinitionError(
                    f"the handler needs {name!r}, which the schema does not allow. Add it to "
                    "'properties', give it a default, or annotate it as a Context."
                )

    def _export(self) -> Json:
        schema: Json = from_json(to_json(self._document))
        if self._closed:
            for name in self._declared:
                schema["properties"].setdefault(name, {})
            schema["additionalProperties"] = False
        return schema

    def _build_shape(self) -> "Shape":
        from toolrail.arguments.shapes import Shapes

        # Kept apart from the document, so that {"$ref": "#"} does not close deeper levels.
        top_level: Json = {"required": list(self._needed), "properties": {}}
        if self._allowed is not None:
            top_level["properties"] = dict.fromkeys(self._allowed, True)
            top_level["additionalProperties"] = False
        if self.context_name is not None:
            top_level["properties"][self.context_name] = False
        return Shapes(self._document).all_of([self._document, top_level])

    def _accept(self, data: Json, text: str) -> dict[str, Any] | None:
        names = data.keys()
        fits = (
            (self._allowed is None or names <= self._allowed.keys())
            and names >= self._needed.keys()
            and self.context_name not in names
            and self._validator.is_valid(data)
        )
        return data if fits else None

    def _validate(self, data: Json, text: str) -> dict[str, Any]:
        values: Json = from_json(text.encode())
        if self._accept(values, text) is not None:
            return values
        from toolrail.arguments import wording
        from toolrail.arguments.diagnose import diagnose, refusal

        problems = diagnose(data, self.shape)
        raise refusal(problems or [wording.Problem(*self._broken_rule(values))], data, self.shape)

    def _broken_rule(self, values: Json) -> tuple[tuple[str | int, ...], str]:
        """For keywords that shapes leave out, such as `not`, `if` and `dependentRequired`."""
        try:
            self._validator.validate(values)
        except jsonschema_rs.ValidationError as error:
            return tuple(error.instance_path), f"did not pass a check: {error.message}"
        return (), "hold a name that the tool does not accept, or lack one that it needs"


def _object_schema(parameters: object) -> Json:
    """A private copy of the schema, with its type spelt out."""
    try:
        document = from_json(to_json(parameters, allow_inf_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise _invalid_schema(error) from error
    kind = document.get("type", "object") if isinstance(document, dict) else None
    if kind != "object" and not (isinstance(kind, list) and "object" in kind):
        raise DefinitionError(
            "its parameters must be the schema of an object. Write "
            '{"type": "object", "properties": {...}}, with the value as one property.'
        )
    return {**document, "type": "object"}


def _compile(document: Json) -> "jsonschema_rs.Validator":
    """A parameter whose pointers cannot mean the root was pasted in whole: they mean itself."""
    try:
        return validator_for(document)
    except ValueError:
        for keys, parameter in keyed_children(document):
            pointers = [holder[keyword] for holder, keyword in pointers_within(parameter)]
            stood_alone = _all_in(parameter, pointers) and not _all_in(document, pointers)
            if keys[0] == "properties" and stood_alone:
                rebase(str(keys[1]), parameter)
        return validator_for(document)


def _all_in(schema: Json, pointers: list[str]) -> bool:
    try:
        for pointer in pointers:
            follow(schema, pointer)
    except LookupError:
        return False
    return True


def _declared_names(document: Json) -> dict[str, None]:
    """Closing the top level must not shut out a name that the schema itself demands."""
    dependent = [name for names in document.get("dependentRequired", {}).values() for name in names]
    return dict.fromkeys(
        [*document.get("properties", ()), *document.get("required", ()), *dependent]
    )


def _invalid_schema(error: Exception) -> DefinitionError:
    where = "/".join(map(str, getattr(error, "instance_path", ())))
    reason = str(error).partition("\n")[0]
    return DefinitionError(
        f"its JSON Schema is not usable{f' at {where}' if where else ''}: {reason}. Correct it, "
        "and keep the target of every $ref inside the schema, under $defs."
    )
