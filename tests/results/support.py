"""Engines around one tool that returns what a test gives it."""

import json

from toolrail import Engine, read_result, tool
from toolrail.testing import FakeClock

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(40))


def returning(value, *policies, annotation=None, effect="read"):
    async def get():
        return value

    if annotation is not None:
        get.__annotations__["return"] = annotation
    return tool(get, effect=effect, policies=policies)


def engine_for(value, *policies, **options):
    options.setdefault("clock", FakeClock())
    return Engine([returning(value, *policies), read_result], **options)


async def result_of(value, *policies, **options):
    return await Engine([returning(value, *policies, **options)], clock=FakeClock()).call("get")


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    text.encode()
    return json.loads(text, parse_constant=refuse)


async def shown(engine, **options):
    result = await engine.call("get", **options)
    assert result.ok, result.content
    return strict_json(result.content)
