import inspect
import json
from typing import Annotated, Any, Literal, NotRequired, Union

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from tests import corpus
from tests.arguments.support import from_function, from_schema
from toolrail.core.errors import Refusal

SCALARS = {"string": str, "integer": int, "number": float, "boolean": bool, "null": None}
NOT_SENT = object()


def hint(schema, root):
    """A type hint that means what a simple schema does."""
    if "$ref" in schema:
        return hint(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    kind = schema.get("type")
    if "enum" in schema:
        return Literal[*schema["enum"]]
    if "anyOf" in schema or isinstance(kind, list):
        return Union[*(hint(s, root) for s in schema.get("anyOf") or [{"type": k} for k in kind])]
    if kind == "array":
        return list[hint(schema["items"], root)]
    if kind == "object" and "properties" not in schema:
        return dict[str, Any]
    if kind == "object":
        fields = {
            name: hint(inner, root)
            if name in schema["required"]
            else NotRequired[hint(inner, root)]
            for name, inner in schema["properties"].items()
        }
        return with_config(ConfigDict(extra="forbid"))(TypedDict("Record", fields))
    if "minimum" in schema or "maximum" in schema:
        return Annotated[SCALARS[kind], Field(ge=schema.get("minimum"), le=schema.get("maximum"))]
    return SCALARS[kind]


def equivalent_function(schema):
    def function(**arguments): ...

    function.__signature__ = inspect.Signature(
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            annotation=hint(inner, schema),
            default=inspect.Parameter.empty if name in schema.get("required", ()) else NOT_SENT,
        )
        for name, inner in schema.get("properties", {}).items()
    )
    return from_function(function)


def verdict(parameters, raw):
    try:
        values, text, repairs = parameters.check(raw)
    except Refusal as refusal:
        return refusal.code, refusal.message, refusal.fields
    assert {name: v for name, v in values.items() if v is not NOT_SENT} == json.loads(text)
    return "ok", json.dumps(json.loads(text), sort_keys=True), repairs


def test_quirks_give_their_labels_for_both_kinds_of_tool():
    for case in corpus.rows("quirks/arguments.jsonl"):
        code, text, details = got = verdict(from_schema(case["schema"]), case["raw"])
        assert verdict(equivalent_function(case["schema"]), case["raw"]) == got, case["id"]
        if "arguments" in case["expect"]:
            assert text == json.dumps(case["expect"]["arguments"], sort_keys=True), case["id"]
            assert bool(details) == (case["kind"] != "valid"), case["id"]
        else:
            assert code == "truncated" if case["kind"] == "truncated" else code != "ok", case["id"]


def test_bfcl_tools_compile_and_their_calls_pass_unchanged():
    tools = {row["name"]: from_schema(row["parameters"]) for row in corpus.rows("bfcl/tools.jsonl")}
    assert all(tool.schema["type"] == "object" for tool in tools.values())
    for call in corpus.rows("bfcl/calls.jsonl"):
        text = json.dumps(call["arguments"])
        assert tools[call["tool"]].check(text) == (call["arguments"], text, ())


def test_json_schema_suite_as_one_parameter():
    for file in sorted(corpus.path("json-schema/draft2020-12").glob("*.json")):
        if file.name == "format.json":  # It takes formats as notes, and we check them.
            continue
        for group in json.loads(file.read_text(encoding="utf-8")):
            inner = group["schema"]
            if isinstance(inner, dict) and ("ef" in file.name or '"#' in json.dumps(inner)):
                inner = {"$id": "https://example.com/value"} | inner
            schema = {"properties": {"value": inner, "n": {"type": "integer"}}}
            parameters = from_schema(schema | {"required": ["value"]})
            for case in group["tests"]:
                label = (file.name, group["description"], case["description"])
                sent = json.dumps({"value": case["data"]}, sort_keys=True)
                assert (verdict(parameters, sent) == ("ok", sent, ())) == case["valid"], label
                if case["valid"]:  # Converting a sibling must not touch it either.
                    got = verdict(parameters, json.dumps({"n": "1", "value": case["data"]}))
                    assert json.loads(got[1]) == {"n": 1, "value": case["data"]}, label
