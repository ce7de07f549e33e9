"""The OpenAPI document: the API's operations, and one for each tool that the caller may use."""

import inspect
import re
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from pydantic import TypeAdapter

from toolrail.core.call import Origin
from toolrail.core.result import Json
from toolrail.gateway.api import shapes, tools
from toolrail.gateway.api.operations import Operation, Request
from toolrail.gateway.callers import OPERATOR
from toolrail.gateway.calling import KEY_CHARACTERS
from toolrail.gateway.pacing import paced

SCHEMAS = "#/components/schemas/"
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "The same key again gives the stored result, and repeats no write.",
    "schema": {"type": "string", "minLength": 1, "maxLength": KEY_CHARACTERS},
}
_DATA_KEYWORDS = ("const", "default", "enum", "examples")
_NAMING_KEYWORDS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")


async def describe(request: Request, operations: Sequence[Operation]) -> Json:
    paths, schemas = map(dict, _fixed_parts(tuple(operations)))
    generic = paths["/v1/tools/{name}"]["post"]
    runtime, caller = request.engine._runtime, request.caller
    offered = runtime.catalog_for(Origin(runtime, caller)).visible(caller.scopes)

    def add(name: str) -> None:
        route, address = offered[name], f"{SCHEMAS}tool.{name}"
        schemas[f"tool.{name}"] = _moved(route.offered_schema(), address)
        paths[f"/v1/tools/{name}"] = {
            "post": {
                **generic,
                "operationId": f"tool_{name}",
                "tags": ["calls"],
                "summary": route.tool.title,
                "description": route.description(offered),
                "parameters": [_KEY],
                "requestBody": {"required": True, **_content({"$ref": address})},
            }
        }

    await paced(add, offered)
    return {
        "openapi": "3.1.0",
        "info": {"title": "toolrail gateway", "version": version("toolrail")},
        "servers": [{"url": quote(request.scope.get("root_path", "")) or "/"}],
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


@cache
def _fixed_parts(operations: tuple[Operation, ...]) -> tuple[Json, Json]:
    bodies = [each.body for each in operations if isinstance(each.body, type)]
    kinds: list[Any] = [shapes.Problem, *bodies, *(each.gives for each in operations)]
    found, whole = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in dict.fromkeys(kinds)],
        ref_template=SCHEMAS + "{model}",
    )
    schemas = {kind: schema for (kind, _), schema in found.items()}
    paths: Json = {}
    for each in operations:
        path = each.path.replace(":path", "")
        paths.setdefault(path, {})[each.method.lower()] = _operation(each, path, schemas)
    return paths, whole["$defs"]


def _operation(operation: Operation, path: str, schemas: dict[Any, Json]) -> Json:
    summary, _, description = (inspect.getdoc(operation.handler) or "").partition("\n\n")
    if operation.access == "operator":
        description = f"{description} Needs the scope {OPERATOR}.".strip()
    success = _content(schemas[operation.gives], operation.media_type)
    described: Json = {
        "operationId": operation.handler.__name__,
        "tags": [operation.handler.__module__.rpartition(".")[2]],
        "summary": summary,
        "description": description,
        "parameters": _parameters(operation, path),
        "responses": {
            "200": {"description": "Done.", **success},
            "default": {"description": "Refused, or failed.", **_content(schemas[shapes.Problem])},
        },
    }
    if operation is tools.CALL:
        waiting = "It waits for approval, whose id is `error.reference`. Repeat it later."
        described["responses"]["202"] = {"description": waiting, **success}
    if isinstance(operation.body, type):
        is_required = any(field.is_required() for field in operation.body.model_fields.values())
        described["requestBody"] = {"required": is_required, **_content(schemas[operation.body])}
    elif operation.body is not None:
        described["requestBody"] = _content(operation.body)
    if operation.access == "public":
        described["security"] = []
    return described


def _parameters(operation: Operation, path: str) -> list[Json]:
    parameters: list[Json] = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
        for name in re.findall(r"\{(\w+)\}", path)
    ]
    query = operation.query.model_json_schema() if operation.query else {}
    for name, field in query.get("properties", {}).items():
        is_required = name in query.get("required", ())
        schema = field.get("anyOf", [field])[0]  # a query has no null
        about = {"description": field.get("description", ""), "schema": schema}
        parameters.append({"name": name, "in": "query", "required": is_required, **about})
    return [*parameters, _KEY] if operation.keyed else parameters


def _content(schema: Json, media_type: str = "application/json") -> Json:
    return {"content": {media_type: {"schema": schema}}}


def _moved(schema: Any, address: str) -> Any:
    """A schema whose references into itself still hold at `address`."""
    if isinstance(schema, list):
        return [_moved(item, address) for item in schema]
    if not isinstance(schema, dict) or "$id" in schema:
        return schema
    moved = {}
    for keyword, value in schema.items():
        if keyword == "$ref" and isinstance(value, str) and value[:2] in ("#", "#/"):
            value = address + value[1:]
        elif keyword in _NAMING_KEYWORDS and isinstance(value, dict):
            value = {name: _moved(inner, address) for name, inner in value.items()}
        elif keyword not in _DATA_KEYWORDS:
            value = _moved(value, address)
        moved[keyword] = value
    return moved
