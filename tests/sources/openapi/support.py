"""Small documents, and openapi-core as the judge of what their tools send."""

import copy
from urllib.parse import unquote

from openapi_core import Config, OpenAPI
from openapi_core.testing import MockRequest
from werkzeug.datastructures import ImmutableMultiDict

from toolrail import Engine
from toolrail.sources.openapi import tools_from

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def document(paths, version="3.0.3", **components):
    info = {"title": "Test", "version": "1"}
    return {"openapi": version, "info": info, "paths": paths, "components": components}


def operation(method="get", path="/things", **spec):
    return {path: {method: {"operationId": "op", **spec}}}


def with_body(schema, media_type="application/json", encoding=None, **spec):
    content = {media_type: {"schema": schema, **({"encoding": encoding} if encoding else {})}}
    return operation("post", requestBody={"required": True, "content": content}, **spec)


def fields(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def tools(data, server, **options):
    return tools_from(data, "api.yaml", server.url, **options)


async def call(data, server, arguments=None, **options):
    async with Engine(tools(data, server, **options)) as engine:
        return await engine.call("op", arguments or {})


def judge(data, server):
    """A function from a recorded request to openapi-core's complaints about it."""
    data = copy.deepcopy(data) | {"servers": [{"url": server.url}], "security": []}
    pending = [data["paths"], data.get("components", {})]
    for item in data["paths"].values():
        for holder in (item, *(spec for spec in item.values() if isinstance(spec, dict))):
            holder.pop("servers", None)
            holder.pop("security", None)
    while pending:
        node = pending.pop()
        # Without a mapping, openapi-core takes each tag for a schema's name. OpenAI's are not.
        if isinstance(node, dict) and "mapping" not in node.get("discriminator", ["mapping"]):
            del node["discriminator"]
            if "oneOf" in node:
                node["anyOf"] = node.pop("oneOf")
        values = node.values() if isinstance(node, dict) else node
        pending += [value for value in values if isinstance(value, dict | list)]
    api = OpenAPI.from_dict(data, Config(spec_validator_cls=None))

    def complaints(seen):
        request = MockRequest(
            server.url,
            seen.method,
            unquote(seen.path),
            args=ImmutableMultiDict(seen.query),
            headers=dict(seen.headers),
            data=seen.body or None,
            content_type=seen.headers.get("Content-Type", ""),
        )
        return [f"{error} {error.__cause__}" for error in api.iter_request_errors(request)]

    return complaints
