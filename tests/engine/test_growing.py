import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolrail.engine.growing import GrowingArguments

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text()
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


def states(fragments):
    growing = GrowingArguments()
    for fragment in fragments:
        growing.add(fragment)
        yield copy.deepcopy(growing.value)


def is_start_of(part, whole):
    if isinstance(whole, str):
        return whole.startswith(part)
    if isinstance(whole, list):
        return len(part) <= len(whole) and all(map(is_start_of, part, whole))
    if isinstance(whole, dict):
        return all(is_start_of(value, whole[key]) for key, value in part.items())
    return part == whole


@given(st.dictionaries(st.text(), VALUES, max_size=4), st.integers(1, 9), st.booleans())
def test_every_state_is_a_start_of_the_whole(whole, step, escaped):
    text = json.dumps(whole, ensure_ascii=escaped, indent=step % 2 or None)
    seen = list(states(text[at : at + step] for at in range(0, len(text), step)))
    assert all(is_start_of(state, whole) for state in seen)
    assert seen[-1] == whole


def test_a_string_shows_as_it_grows_and_a_number_once_it_has_ended():
    assert list(states(['{"to": "An', 'na", "amo', 'unt": 15', "00}"])) == [
        {"to": "An"},
        {"to": "Anna"},
        {"to": "Anna"},
        {"to": "Anna", "amount": 1500},
    ]


def test_a_placeholder_or_a_fence_before_the_object_is_passed_over():
    assert list(states(["{}", '```json\n{"a": 1}', "\n```"]))[-1] == {"a": 1}


@pytest.mark.parametrize(
    "rest", ["b: 2}", '"b": nope}', '"b": ' + "9" * 5000, r'"b": "\ud83d and no second half"}']
)
def test_text_that_is_not_json_leaves_what_came_before(rest):
    last = list(states(['{"a": 1, ', rest, '{"c": 3}']))[-1]
    assert last["a"] == 1
    assert "c" not in last


def test_endless_nesting_is_not_followed():
    growing = GrowingArguments()
    growing.add('{"a": ' + "[" * 100_000)
    assert len(json.dumps(growing.value)) < 1000
