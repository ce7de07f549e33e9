import copy
import json

import pytest
from pydantic import TypeAdapter

from tests import corpus
from tests.dialects.export.rules import MODES, allows_call, check, export, obj
from toolrail.dialects.export import Declaration, declare
from toolrail.dialects.export.names import portable_names


@pytest.fixture(scope="module")
def catalog():
    rows = corpus.rows("bfcl/tools.jsonl")
    names = portable_names(row["name"] for row in rows)
    return {row["name"]: Declaration(**row | {"name": names[row["name"]]}) for row in rows}


def has_unlisted_key(value, schema):
    listed = schema.get("properties")
    return bool(listed) and any(
        name not in listed or has_unlisted_key(inner, listed[name]) for name, inner in value.items()
    )


def sdk_type(dialect):
    if dialect == "gemini":
        return pytest.importorskip("google.genai.types").Tool
    if dialect == "anthropic":
        return pytest.importorskip("anthropic.types").ToolParam
    if dialect == "openai-chat":
        return pytest.importorskip("openai.types.chat").ChatCompletionFunctionToolParam
    return pytest.importorskip("openai.types.responses").FunctionToolParam


@pytest.mark.parametrize(("dialect", "strict"), MODES)
def test_the_whole_catalog_exports_in_one_call(catalog, dialect, strict):
    declarations = list(catalog.values())
    before = copy.deepcopy(declarations)
    tools = declare(declarations, dialect, strict)
    assert len(check(tools, dialect)) == len(declarations)
    assert declarations == before
    adapter = TypeAdapter(list[sdk_type(dialect)])
    parsed = adapter.validate_python(tools)
    assert adapter.dump_python(parsed, by_alias=True, exclude_unset=True) == tools


@pytest.mark.parametrize(("dialect", "strict"), MODES)
def test_correct_calls_are_still_allowed(catalog, dialect, strict):
    exports = {name: export(tool.parameters, dialect, strict) for name, tool in catalog.items()}
    calls = corpus.rows("bfcl/calls.jsonl")
    refused = [c for c in calls if not allows_call(exports[c["tool"]], dialect, c["arguments"])]
    # Three calls put keys into a nested object that does not list them, which no strict mode takes.
    assert len(refused) == (3 if strict and dialect != "gemini" else 0)
    assert all(has_unlisted_key(c["arguments"], catalog[c["tool"]].parameters) for c in refused)
    if strict and dialect != "gemini":
        assert sum(is_strict for _, is_strict in exports.values()) >= 0.98 * len(catalog)


def suite():
    for file in sorted(corpus.path("json-schema/draft2020-12").glob("*.json")):
        yield from json.loads(file.read_text(encoding="utf-8"))


@pytest.mark.parametrize(("dialect", "strict"), MODES)
def test_any_schema_of_the_standard_can_be_a_parameter(dialect, strict):
    forbidden = []
    for group in suite():
        schema = group["schema"]
        if isinstance(schema, dict):  # an id makes its references start from itself
            schema = {"$id": "https://example.com/parameter", **schema}
        exported = export(obj({"value": schema}), dialect, strict)
        for case in group["tests"]:
            # A strict object refuses the keys that it does not list, by design.
            if exported[1] and "{" in json.dumps(case["data"]):
                continue
            if case["valid"] and not allows_call(exported, dialect, {"value": case["data"]}):
                forbidden.append((group["description"], case["description"]))
    assert forbidden == []


@pytest.mark.parametrize(("dialect", "strict"), MODES)
def test_any_schema_of_the_standard_can_be_the_root(dialect, strict):
    forbidden = []
    for group in suite():
        if isinstance(group["schema"], dict):
            schema, is_strict = export(group["schema"], dialect, strict)
            forbidden += [
                (group["description"], case["description"])
                for case in group["tests"]
                if case["valid"] and isinstance(case["data"], dict) and not is_strict
                if not allows_call((schema, False), dialect, case["data"])
            ]
    assert forbidden == []
