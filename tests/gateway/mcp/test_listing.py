import json
from datetime import datetime
from decimal import Decimal

import jsonschema
import pytest
from pydantic import BaseModel, Field, computed_field

from tests.gateway.mcp.support import ANN, BOB, MODERN, OLDER, Post, request, result_of, tools_of
from toolrail import Engine, Tool, run_plan, tool
from toolrail.gateway.mcp.app import McpApp
from toolrail.gateway.mcp.listing import PAGE_TOOLS
from toolrail.policies import Check, Remember, Shape


async def nothing():
    """Do nothing."""


def giving(value, annotation, *policies):
    async def give() -> annotation:
        return value

    return Engine([tool(give, effect="read", policies=policies)])


async def fitting(engine):
    """The output schema and the result, after the check that the official clients make."""
    schema, result = (
        (await tools_of(engine))["give"]["outputSchema"],
        await result_of(engine, "give"),
    )
    jsonschema.validate(result["structuredContent"], schema)
    return schema, result["structuredContent"]


@pytest.mark.parametrize(
    ("options", "hints"),
    [
        ({"effect": "pure"}, (True, False, True, False)),
        ({"effect": "read"}, (True, False, True, True)),
        ({"effect": "write"}, (False, True, False, True)),
        ({"idempotent": True}, (False, True, True, True)),
        ({}, (False, True, False, True)),
    ],
)
async def test_annotations_come_from_effects(options, hints):
    entry = (await tools_of(Engine([tool(nothing, **options)])))["nothing"]
    names = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
    assert entry["annotations"] == dict(zip(names, hints, strict=True))
    assert (entry["title"], entry["description"]) == ("Nothing", "Do nothing.")


async def test_a_plan_is_not_read_only_where_a_step_may_write():
    entry = (await tools_of(Engine([tool(nothing, effect="write"), run_plan])))["run_plan"]
    assert not entry["annotations"]["readOnlyHint"]


@pytest.mark.parametrize("version", [MODERN, OLDER])
async def test_a_caller_sees_only_what_its_scopes_allow(version):
    engine = Engine([tool(nothing, name="refund", scopes={"refunds"}), nothing])
    assert list(await tools_of(engine, ANN, version=version)) == ["refund", "nothing"]
    assert list(await tools_of(engine, BOB, version=version)) == ["nothing"]


async def test_the_list_may_not_be_shared_between_callers():
    engine = Engine([nothing])
    answer = await Post(McpApp(lambda: engine), request("tools/list"))
    assert answer["result"]["cacheScope"] == "private"


async def test_a_name_is_listed_as_every_provider_accepts_it():
    engine = Engine([tool(nothing, name="crm/find contact")])
    [name] = await tools_of(engine)
    assert name == engine.schemas("anthropic")[0]["name"]
    assert not (await result_of(engine, name))["isError"]


async def test_a_boolean_schema_is_spelt_as_an_object():
    parameters = {"properties": {"anything": True}}
    engine = Engine([Tool.from_schema(lambda **sent: sent, name="take", parameters=parameters)])
    schema = (await tools_of(engine, version=OLDER))["take"]["inputSchema"]
    assert (schema["type"], schema["properties"]) == ("object", {"anything": {}})


async def test_pages_hold_each_tool_once_whichever_worker_answers():
    names = [f"tool_{n}" for n in range(2 * PAGE_TOOLS)]
    engine = Engine([tool(nothing, name=name, effect="pure") for name in names])
    first = (await Post(McpApp(lambda: engine), request("tools/list")))["result"]
    following = request("tools/list", {"cursor": first["nextCursor"]})
    second = (await Post(McpApp(lambda: engine), following))["result"]
    assert [entry["name"] for entry in first["tools"] + second["tools"]] == names
    assert "nextCursor" not in second


@pytest.mark.parametrize("cursor", ["nonsense", "refund"])
async def test_a_cursor_that_was_not_given_to_the_caller_is_refused(cursor):
    engine = Engine([nothing, tool(nothing, name="refund", scopes={"refunds"})])
    answer = await Post(McpApp(lambda: engine), request("tools/list", {"cursor": cursor}), BOB)
    assert answer["error"]["code"] == -32602


async def test_a_reload_changes_the_list():
    engines = [Engine([nothing])]
    app = McpApp(lambda: engines[-1])
    await Post(app, request("tools/list"))
    engines.append(Engine([tool(nothing, name="other")]))
    assert [t["name"] for t in (await Post(app, request("tools/list")))["result"]["tools"]] == [
        "other"
    ]


class Line(BaseModel):
    price: Decimal
    parts: list["Line"] = []


class Order(BaseModel):
    id: str = Field(serialization_alias="orderId")
    at: datetime
    note: int
    lines: list[Line]
    margin: int = Field(exclude=True)

    @computed_field
    def count(self) -> int:
        return len(self.lines)


def order(lines=1):
    items = [Line(price="1.50")] * lines
    return Order(id="A1", at=datetime(2027, 1, 1), note=7, lines=items, margin=40)


async def test_the_output_schema_describes_the_value_as_it_is_written():
    schema, structured = await fitting(giving(order(), Order))
    assert (structured["orderId"], structured["count"]) == ("A1", 1)
    assert list(schema["properties"]) == ["orderId", "at", "lines", "count"]
    assert list(schema["$defs"]) == ["Line"]
    assert "margin" not in json.dumps(schema)
    assert "format" not in schema["properties"]["at"]  # a time with no zone is no "date-time"
    assert not jsonschema.Draft202012Validator(schema).is_valid(structured | {"note": "text"})


async def test_a_recursive_type_keeps_its_definition():
    _, structured = await fitting(giving(Line(price=1, parts=[Line(price=2)]), Line))
    assert structured["parts"][0]["price"] == "2"


async def test_a_cut_result_is_bounded_and_still_fits():
    _, structured = await fitting(giving(order(5000), Order))
    assert structured["handle"].startswith("res_")
    assert len(json.dumps(structured, separators=(",", ":"))) <= 16_000


async def test_a_value_that_breaks_its_type_still_fits():
    engine = giving({"orderId": 1}, Order, Check(return_type=False))
    assert (await fitting(engine))[1] == {"result": {"orderId": 1}}


async def test_the_schema_of_a_check_is_published():
    checked = {"type": "object", "properties": {"left": {"type": "integer"}}, "required": ["left"]}
    schema, structured = await fitting(giving({"left": 4}, dict, Check(schema=checked)))
    assert (schema["properties"], structured) == (checked["properties"], {"left": 4})


@pytest.mark.parametrize("shape", [Shape(hidden=["price"]), Shape(fields=["orderId"])])
async def test_a_field_that_the_model_may_not_see_is_nowhere(shape):
    engine = giving(order(), Order, shape)
    everything = json.dumps([await tools_of(engine), await result_of(engine, "give")])
    assert "A1" in everything
    assert "price" not in everything
    assert "1.50" not in everything


@pytest.mark.parametrize("path", ["", "orderId"])
async def test_nor_is_one_that_is_remembered_privately(path):
    engine = giving(order(), Order, Remember("order", path, private=True))
    everything = json.dumps([await tools_of(engine), await result_of(engine, "give")])
    assert "orderId" not in everything
    assert "A1" not in everything


async def test_nor_is_one_that_the_engine_hides():
    engine = Engine(giving(order(), Order).tools.values(), policies=[Shape(hidden=["price"])])
    assert "price" not in json.dumps([await tools_of(engine), await result_of(engine, "give")])


@pytest.mark.parametrize("annotation", [dict, list[Line], str, Line | None, dict[str, int]])
async def test_other_types_have_no_output_schema(annotation):
    assert "outputSchema" not in (await tools_of(giving(None, annotation)))["give"]
