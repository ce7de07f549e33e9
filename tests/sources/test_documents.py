import codecs
import json
import math
import time

import pytest
import yaml

from tests import corpus
from toolrail import DefinitionError
from toolrail.sources.documents import File, read


@pytest.fixture
def parse(tmp_path):
    def parse(content, name="file.yaml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(tmp_path / name)

    return parse


def test_scalars_follow_yaml_1_2(parse):
    texts = ["NO", "on", "yes", "12:30", "2027-01-02", "1_000", "1.2.3", "=", "0b1", "."]
    assert parse("".join(f"- {text} \n" for text in texts)) == texts
    values = parse("[010, 0o10, 0x1F, 1e3, -.5, +3, -.inf, ~, True, '1', !!str 2, !!int '3']")
    assert repr(values) == repr([10, 8, 31, 1e3, -0.5, 3, -math.inf, None, True, "1", "2", 3])


def test_keys_are_text_as_written(parse):
    assert list(parse("{200: a, 007: b, on: c, null: d, '<<': e}")) == [
        "200",
        "007",
        "on",
        "null",
        "<<",
    ]


def test_merges_yield_to_own_keys_and_to_earlier_sources(parse):
    data = parse("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}")
    assert data["c"] == {"x": 3, "y": 1, "z": 2}


def test_the_values_of_a_string_schema_are_text_as_written(parse):
    data = parse(
        "a: &a {type: string, enum: [007, 1.10, NO, True, 0x1F, null], default: 1e3}\n"
        "b: {<<: {default: 010}, type: [string, 'null']}\n"
        "c: {type: integer, enum: [007]}"
    )
    assert data["a"]["enum"] == ["007", "1.10", "NO", "True", "0x1F", None]
    assert (data["a"]["default"], data["b"]["default"], data["c"]["enum"]) == ("1e3", "010", [7])


@pytest.mark.parametrize("name", ["file.yaml", "file.json"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_encodings_and_line_ends(parse, name, encoding):
    assert parse('{\r\n"città": "北京"\r\n}\r\n'.encode(encoding), name) == {"città": "北京"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: 1\nb: 2\na: 3", ":3: the key 'a' appears twice"),
        ("a: 1\nb: café".encode("cp1252"), ":2: this is not UTF-8 text"),
        (codecs.BOM_UTF16_LE + b"a", "this is not UTF-16"),
        ("a:\n\tb: 1", "Indent with spaces"),
        ("a:\xa01\nb: 2", "no-break"),
        ("a：1\nb: 2", "full-width colon"),
        ("```yaml\na: 1", "Markdown fence"),
        ("a: 1\nb: \x07", ":2: YAML does not allow the character U.0007"),
        ("a: {b: Bearer ${KEY}}", "Put quotes around"),
        ("once: {{id}}", "a key must be text"),
        ("a: !!python/object/apply:len [b]", "tag .* is not supported"),
        ("a: &a [*a]", "names no anchor"),
        ("a: &a 1\nb: &a 2", "appears twice"),
        ("<<: 3", "takes a mapping"),
        ("a: 1\n---\nb: 2", "must hold one document"),
    ],
)
def test_a_fault_names_its_cause(parse, content, message):
    with pytest.raises(DefinitionError, match=message):
        parse(content)


@pytest.mark.parametrize("content", ['{"a": 1, "a": 2}', '{"a": 1} // note', "[NaN]", "[" * 10**5])
def test_bad_json(parse, content):
    with pytest.raises(DefinitionError, match=r"not valid JSON: .*line 1"):
        parse(content, "file.json")


def test_a_syntax_error_does_not_quote_the_line(parse):
    with pytest.raises(DefinitionError) as raised:
        parse("key: hunter2: x")
    assert "hunter2" not in str(raised.value) and raised.value.__suppress_context__


def layers(count, wrap):
    return "l0: &l0 {}\n" + "".join(f"l{n + 1}: &l{n + 1} {wrap(f'*l{n}')}\n" for n in range(count))


HOSTILE = {
    "aliases": layers(30, lambda alias: f"[{', '.join([alias] * 9)}]"),
    "many small values": layers(7, lambda alias: f"[{', '.join([alias] * 9)}]"),
    "merges": layers(30, lambda alias: f"{{<<: [{', '.join([alias] * 9)}]}}"),
    "a chain of aliases": layers(5000, lambda alias: f"[{alias}]"),
    "long text": f"a: &a {'x' * 10**6}\nb: [{'*a, ' * 100}]",
    "brackets": "[" * 10**6,
    "dashes": "- " * 10**6,
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_bombs_are_refused_quickly(parse, kind):
    started = time.process_time()
    with pytest.raises(DefinitionError, match=r"over (64 MiB|200 levels)|nesting depth"):
        parse(HOSTILE[kind])
    assert time.process_time() - started < 1


def test_lines_follow_merges_and_work_for_json(tmp_path):
    (tmp_path / "a.yaml").write_text("a: &a\n  x: 1\nb:\n  <<: *a\n  y:\n  - 1\n  - 2\n")
    file = File(tmp_path / "a.yaml")
    assert [file.line((0, "b", *keys)) for keys in (["x"], ["y", 1], ["absent"])] == [2, 7, 3]
    (tmp_path / "a.json").write_text(json.dumps({"a": "😀", "b": {"c": 1}}, indent="\t"))
    assert File(tmp_path / "a.json").line((0, "b", "c")) == 4


def test_a_real_document_reads_as_with_pyyaml():
    path = corpus.path("openapi/petstore.yaml")
    assert read(path) == yaml.safe_load(path.read_bytes())
