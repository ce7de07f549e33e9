from decimal import Decimal

import pytest
from pydantic import BaseModel, Field, model_validator

from tests import corpus
from tests.support import said
from toolrail import Engine, Tool, tool
from toolrail.arguments.flat import Flattening
from toolrail.policies import Approval, Flatten, Resolve


class Point(BaseModel):
    lat: Decimal = Field(le=90)


class Address(BaseModel):
    city: str = Field(description="The town.")
    zip: str | None = None
    point: Point | None = None

    @model_validator(mode="after")
    def exists(self):
        if self.city == "Atlantis":
            raise ValueError("it has sunk")
        return self


class Node(BaseModel):
    next: "Node | None" = None


def ship(to: Address, bill: Address | None = None, stops: list[Point] = (), chain: Node = None):
    """Ship a parcel.

    Args:
        to: Where it goes.
    """
    return [to, bill]


def engine_of(*policies):
    return Engine([tool(ship, effect="read", policies=[Flatten(), *policies])])


def of_schema(properties, **more):
    parameters = {"type": "object", "properties": properties, **more}
    echo = Tool.from_schema(lambda **sent: sent, name="echo", parameters=parameters, effect="pure")
    return Engine([echo], policies=[Flatten()])


def shown(engine):
    return engine.schemas("anthropic")[0]["input_schema"]


def holding(**properties):
    return {"type": "object", "properties": properties}


def test_the_model_sees_flat_parameters():
    schema = shown(engine_of())
    assert " ".join(schema["properties"]) == (
        "to_city to_zip to_point_lat bill_city bill_zip bill_point_lat stops chain"
    )
    assert schema["required"] == ["to_city"]
    assert schema["properties"]["to_city"]["description"] == "Where it goes. The town."
    assert "Required with any other bill_*" in schema["properties"]["bill_city"]["description"]
    assert sorted(schema["$defs"]) == ["Node", "Point"]


@pytest.mark.parametrize(
    "sent",
    [
        '{"to_city": "Oslo", "to_point_lat": 59.10000000000000000001}',
        "{'arguments': {to_city: 'Oslo', to_point_lat: '59.10000000000000000001',}}",
        '{"to_city": "Oslo", "to_point_lat": 59.10000000000000000001, "bill_city": null, '
        '"bill_zip": null, "bill_point_lat": null}',
        '{"to": {"city": "Oslo", "point": {"lat": 59.10000000000000000001}}}',
    ],
)
async def test_the_tool_gets_the_nested_value(sent):
    to = Address(city="Oslo", point=Point(lat=Decimal("59.10000000000000000001")))
    assert (await engine_of().call("ship", sent)).value == [to, None]


@pytest.mark.parametrize(
    ("sent", "field", "words"),
    [
        ({}, "to_city", "'to_city' is missing"),
        ({"to_city": "A", "to_point_lat": 91}, "to_point_lat", "'to_point_lat' must be"),
        ({"to_city": "A", "bill_zip": "1"}, "bill_city", "'bill_city' is missing"),
        ({"to_city": "A", "to_zipp": "1"}, "to_zipp", "did you mean 'to_zip'"),
        ({"to_city": "A", "to": {"city": "B"}}, "to", "'to' is not a known name"),
        ({"to_city": "A", "stops": [{}]}, "stops.0.lat", "'stops.0.lat' is missing"),
        ({"to_city": "Atlantis"}, "to_*", "it has sunk"),
    ],
)
async def test_errors_name_the_flat_fields(sent, field, words):
    result = await engine_of().call("ship", sent)
    assert (result.error.code, result.error.fields) == ("invalid_arguments", (field,))
    assert words in result.content and words in result.error.message


async def test_names_never_collide():
    long = "x" * 70
    engine = of_schema(
        {
            "a": holding(b_c={}, b=holding(c={})),
            "a_b_c": {},
            long: holding(y={}),
            f"z{long}": holding(y={}),
        }
    )
    names = list(shown(engine)["properties"])
    assert names[:3] == ["a_b_c_2", "a_b_c_3", "a_b_c"]
    assert [len(name) for name in names[3:]] == [64, 64]
    result = await engine.call("echo", {name: index for index, name in enumerate(names)})
    assert result.value == {
        "a": {"b_c": 0, "b": {"c": 1}},
        "a_b_c": 2,
        long: {"y": 3},
        f"z{long}": {"y": 4},
    }


async def test_a_required_parent_is_always_built():
    nullable = {**holding(x={}), "type": ["object", "null"]}
    engine = of_schema({"a": holding(x={}), "b": nullable, "c": nullable}, required=["a", "b"])
    assert (await engine.call("echo", {})).value == {"a": {}, "b": None}


@pytest.mark.parametrize(
    "inner",
    [
        {**holding(x={}), "additionalProperties": True},
        {**holding(x={}), "minProperties": 1},
        {"anyOf": [holding(x={}), holding(y={})]},
        holding(x={"$ref": "#"}),
    ],
)
def test_what_flat_fields_cannot_say_is_left_alone(inner):
    assert list(shown(of_schema({"a": inner}))["properties"]) == ["a"]


def test_shared_definitions_cannot_blow_it_up():
    pair = lambda n: holding(a={"$ref": f"#/$defs/d{n}"}, b={"$ref": f"#/$defs/d{n}"})  # noqa: E731
    definitions = {f"d{n}": pair(n + 1) for n in range(30)} | {"d30": {"type": "string"}}
    assert len(Flattening({**pair(0), "$defs": definitions}).fields) < 1100


async def test_other_policies_see_the_nested_value():
    policies = [Flatten(), Resolve({"to.city": {"NYC": "New York"}}), Approval()]
    engine = Engine([tool(ship, policies=policies)])
    session = engine.session()
    [pending] = (await session.respond(said(("ship", {"to_city": "NYC"})))).pending
    assert pending.arguments == {"to": {"city": "New York"}}
    await engine.approve(pending.id, by="ann")
    assert (await session.resume()).results[0].value == [Address(city="New York"), None]


def test_real_schemas_lose_no_parameter():
    def leaves(schema):
        return sum(leaves(inner) or 1 for inner in schema.get("properties", {}).values())

    schemas = [row["parameters"] for row in corpus.rows("bfcl/tools.jsonl")]
    flattened = [(schema, flat) for schema in schemas if (flat := Flattening(schema)).parents]
    assert len(flattened) > 10
    assert [leaves(flat.schema) for _, flat in flattened] == [leaves(s) for s, _ in flattened]
