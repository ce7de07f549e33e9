import json
from datetime import date
from decimal import Decimal
from typing import Any, Literal

from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from tests.arguments.support import from_function, from_schema, refusal
from toolrail.core.errors import Refusal


class Part(BaseModel):
    a: Decimal | None = None
    b: "list[Part] | Literal['x', 1]" = "x"


def typed(a: Part | int = 0, b: set[date] | dict[str, float] | None = None): ...
def untyped(a: Any = None, b: Any = None): ...


OPEN = from_schema({"type": "object"})
TOOLS = [OPEN, from_function(untyped), from_function(typed)]
TOOLS.append(from_schema(TOOLS[-1].schema))

tricky = st.sampled_from(["1", "true", "null", "X", "[1", "{}", '"}', "\\", "```", "1e400"])
scalars = st.none() | st.booleans() | st.integers() | tricky | st.text(max_size=5)
numbers = st.floats(allow_nan=False, allow_infinity=False)
names = st.sampled_from("ab")
values = st.recursive(
    scalars | numbers,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names | tricky, inner, max_size=3),
    max_leaves=8,
)
objects = st.dictionaries(names, values)
pieces = st.sampled_from([*"{}[](),:'\"\\“”，-.e \n\ud800", '"a":', "b:", "NaN", "\\ud800", "<a>"])


@given(objects, st.sampled_from([json.dumps, repr, lambda data: json.dumps(json.dumps(data))]))
def test_no_proper_prefix_runs(data, write):
    text = write(data)
    for end in range(1, len(text)):
        assert refusal(OPEN, text[:end]).code == "truncated"


@given(objects, st.booleans())
def test_valid_arguments_are_never_altered(data, ascii_only):
    text = json.dumps(data, ensure_ascii=ascii_only)
    assert repr(OPEN.check(text)) == repr((data, text, ()))
    assert TOOLS[1].check(text) == ({"a": None, "b": None} | data, text, ())


@given(objects, st.sampled_from([json.dumps, repr]))
def test_repair_keeps_every_value(data, write):
    repaired = OPEN.check(f"Here:\n```json\n{write(data)}\n```")[0]
    assert OPEN.canonical(repaired) == OPEN.canonical(data)


@given(objects | values | st.lists(pieces | tricky).map(lambda parts: "{" + "".join(parts)))
def test_any_input_is_refused_or_ends_as_valid_json(raw):
    for parameters in TOOLS:
        try:
            checked, text, _ = parameters.check(raw)
        except Refusal as refused:
            assert len(refused.message.encode()) < 5000
        else:
            again, same, repairs = parameters.check(text)
            assert (same, repairs) == (text, ())
            assert parameters.canonical(again) == parameters.canonical(checked)
