import json

import pytest

from toolrail import DefinitionError
from toolrail.evals import Suite

YAML = """\
caller: u1
cases:
  - name: Grüße
    request: Hallo
    expect: {calls: [{tool: greet, arguments: {country: NO, at: 12:30}}]}
  - name: 2
    caller: {id: u2, scopes: admin}
    request: [One, Two]
    expect: {answer: Yes}
"""
ARGUMENTS = {"country": "NO", "at": "12:30"}
CASES = [
    {
        "name": "Grüße",
        "caller": "u1",
        "request": "Hallo",
        "expect": {"calls": [{"tool": "greet", "arguments": ARGUMENTS}]},
    },
    {
        "name": "2",
        "caller": {"id": "u2", "scopes": ["admin"]},
        "request": ["One", "Two"],
        "expect": {"answer": "Yes"},
    },
]
LINES = "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in CASES)
SAVED = {
    "clean": str.encode,
    "mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n  \n\n")).encode(),
    "no last break": lambda text: text.rstrip().encode(),
    "all": lambda text: text.replace("\n", " \r\n\r\n").encode("utf-8-sig"),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(("name", "text"), [("a.yaml", YAML), ("a.JSONL", LINES)], ids=["y", "j"])
def test_a_file_as_people_save_it(folder, name, text, saved):
    (folder / name).write_bytes(SAVED[saved](text))
    found, expected = Suite.load(name).cases, Suite.of("a", CASES).cases
    assert [case.model_dump() for case in found] == [case.model_dump() for case in expected]


def test_a_line_separator_in_a_text_does_not_end_the_line(folder):
    (folder / "a.jsonl").write_bytes(LINES.replace("Hallo", "a\u2028b").encode())
    assert Suite.load("a.jsonl").cases[0].request == ["a\u2028b"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("expect: {ans", "expcet: {ans", "a.yaml:9: case 2: expcet: .* Did you mean 'expect'"),
        ("{answer: Yes}", "{}", "a.yaml:9: case 2: expect: it expects nothing"),
        ("request: Hallo", "request: ' '", "a.yaml:4: case 'Grüße': request.*missing or empty"),
        ("name: 2", "name: Grüße", "a.yaml:6: two cases are named 'Grüße'"),
        ("12:30", "{$oneof: [1]}", r"a.yaml:5: .*calls\[0\].arguments: \$oneof is not a matcher"),
        ("12:30", "{$range: [2, 1]}", r"\$range takes \[least, greatest\]"),
        ("12:30", "{$pattern: '('}", r"\$pattern takes a regular expression"),
        ("tool: greet", "tool: greet, error: oops", "error: Input should be 'unknown_tool'"),
        ("caller: u1", "results: [{tool: a}]", "a.yaml:1: results.0.: give either a result or"),
        ("caller: u1", "caler: u1", "a.yaml:1: caler: .* Did you mean 'caller'"),
        (YAML, "# nothing yet", "has no cases"),
        (YAML, "just words", "a.yaml:1: expected a mapping"),
    ],
)
def test_a_mistake_is_named_with_its_line(folder, old, new, message):
    (folder / "a.yaml").write_bytes(YAML.replace(old, new).encode())
    with pytest.raises(DefinitionError, match=message):
        Suite.load("a.yaml")


def test_a_bad_line_is_named(folder):
    (folder / "a.jsonl").write_bytes(f"{LINES}\r\n{{'name'\r\n".encode())
    with pytest.raises(DefinitionError, match=r"a\.jsonl:4: not valid JSON"):
        Suite.load("a.jsonl")
