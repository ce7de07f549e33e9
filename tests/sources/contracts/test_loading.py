import json
from importlib.resources import files

import jsonschema_rs
import pytest

from tests import corpus
from toolrail import Engine, load

A, B = '{"name": "a", "handler": "shop:echo"}', '{"name": "b", "handler": "shop:echo"}'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.json", f"[{A}, {B}]"),
        ("t.json", f'{{"$schema": "contract.schema.json", "tools": [{A}, {B}]}}'),
        ("t.yml", f"---\n{A}\n---\n{B}\n---\n"),
        (
            "t.yaml",
            "x-all: &all {handler: shop:echo}\ntools: [{name: a, <<: *all}, {name: b, <<: *all}]",
        ),
    ],
)
def test_forms_of_a_file(save, name, text):
    assert [tool.name for tool in load(save(text, name))] == ["a", "b"]


def test_a_folder_passes_over_what_is_no_contract(save, folder):
    schema = files("toolrail") / "sources/contracts/contract.schema.json"
    assert jsonschema_rs.meta.is_valid(json.loads(schema.read_bytes()))
    save(schema.read_text(), "contract.schema.json")
    save(A, "a.json")
    save(B, "more/b.YAML")
    save("name: {type: string}\nhandler: {type: string}", "shared/fields.yaml")
    save("", "empty.yaml")
    save(A, ".old/a.json")
    assert [tool.name for tool in load(folder)] == ["a", "b"]


def test_a_faulty_contract_in_a_folder_is_not_passed_over(save, mistakes):
    save("nmae: a\nhandler: shop:echo", "a.yaml")
    save(f"tool: [{B}]", "b.yaml")
    save("a: [", "c.yaml")
    text = mistakes(".")
    assert "Did you mean 'name'?" in text and "b.yaml:1: tool: " in text and "c.yaml:2" in text


def test_nothing_to_load(save, mistakes):
    assert "has no contract" in mistakes(save("# later"))
    assert "Cannot read absent.yaml" in mistakes("absent.yaml")
    assert "tags is for OpenAPI" in mistakes(save(A), tags=["pets"])


def test_an_openapi_document():
    tools = load(corpus.path("openapi/museum.yaml"), "http://127.0.0.1:1", methods=["GET"])
    assert {tool.effect for tool in tools} == {"read"} and tools.skipped == []


def test_versions_stand_side_by_side_but_repeats_do_not(save, mistakes):
    one = "- {name: a, handler: shop:echo, version: %s}\n"
    engine = Engine(load(save(one % "1.10" + one % "1.9")))
    assert [tool.version for tool in engine.versions("a")] == ["1.9", "1.10"]
    assert "tool.yaml:2: [1]: 'a' is already defined at tool.yaml:1" in mistakes(save(one % 1 * 2))


def test_all_mistakes_are_listed_with_their_lines(save, mistakes):
    path = save("""
        name: x
        efect: read
        version: latest
        parameters:
          a: {type: strng, requierd: true}
          b: string
        handler: shop:ecko
        policies:
          timeout: 30
          circuit_breaker: 3
          retry: {max_attemps: 2}
          cache: 3 parsecs
          concurrency: {queue: 1}
        """)
    assert mistakes(path).replace("tool.yaml:", "").splitlines() == [
        "11 mistakes:",
        "2: efect: Unknown key. Did you mean 'effect'?",
        "3: version: Write a version such as 1.2.0.",
        "5: parameters.a.type: Unknown value. Did you mean 'string'?",
        "5: parameters.a.requierd: Unknown key. Did you mean 'required'?",
        "6: parameters.b: Expected a schema, such as {type: string}.",
        "7: handler: shop has no function 'ecko'. Did you mean 'echo'?",
        "9: policies.timeout: A bare number is milliseconds, and one under 100 is ambiguous. Add "
        "the unit, as in 30s or 30ms.",
        "10: policies.circuit_breaker: Unknown key. Did you mean 'breaker'?",
        "11: policies.retry.max_attemps: Unknown key. Did you mean 'max_attempts'?",
        "12: policies.cache: Write a time with its unit, such as 500ms, 3s, 5m, 2h or 14d.",
        "13: policies.concurrency: The key 'limit' is missing.",
    ]


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("", "Give either http or handler"),
        ("handler: shop.echo", "package.module:function"),
        ("handler: absent:echo", "Cannot import absent"),
        ("handler: shop:typed\nparameters: {other: {}}", "cannot accept .*'other'"),
        ("http: {method: GET, url: 'http://a.example'}\nrun: process", "only for a handler"),
    ],
)
def test_handler_mistakes(save, rest, message):
    with pytest.raises(ValueError, match=message):
        load(save(f"name: a\n{rest}"))


async def test_a_handler_gives_what_the_contract_leaves_out(save):
    engine = Engine(load(save("name: pay\nhandler: shop:typed")))
    assert engine.schemas("anthropic")[0]["description"] == "Pay."
    assert (await engine.call("pay", {"amount": "x"})).error.code == "invalid_arguments"


async def test_modules_of_one_name_in_two_folders_are_kept_apart(save):
    for name in "ab":
        save(f"def run():\n    return {name!r}", f"{name}/handlers.py")
        save(f"name: {name}\nhandler: handlers:run\nrun: task", f"{name}/tool.yaml")
    engine = Engine([*load("a"), *load("b")])
    assert [(await engine.call(name)).value for name in "ab"] == ["a", "b"]


async def test_a_handler_in_a_process(save):
    save("import os\ndef pid():\n    return os.getpid()", "cpu.py")
    async with Engine(load(save("name: pid\nhandler: cpu:pid\nrun: process"))) as engine:
        assert (await engine.call("pid")).value not in (None, engine.tools["pid"]())
