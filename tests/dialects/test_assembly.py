"""Properties of stream assembly that hold in every dialect that fragments arguments."""

import itertools
import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.dialects.support import (
    FRAGMENTING,
    REFUSED,
    answered,
    fed,
    one_call,
    overflowed,
    sdk_object,
    stream_of,
    streamed,
    verdict,
    verdicts,
)

pytestmark = pytest.mark.parametrize("dialect", FRAGMENTING)
quick = settings(max_examples=60)

strings = st.text('a{}"\\ \né😀', max_size=6)
keys = st.sampled_from(["a", "}", '"'])
values = st.recursive(
    st.none() | st.integers(0, 99) | strings,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=2),
    max_leaves=5,
)
texts = st.builds(json.dumps, st.dictionaries(keys, values, max_size=3), ensure_ascii=st.booleans())


def split(data, text):
    cuts = sorted(data.draw(st.sets(st.integers(0, len(text)))) | {0, len(text)})
    return [text[start:end] for start, end in itertools.pairwise(cuts)]


@quick
@given(text=texts, data=st.data())
def test_any_split_is_whole_at_its_last_fragment_and_not_before(dialect, text, data):
    reader = fed(one_call(dialect, end=False))
    pieces = split(data, text)
    events = one_call(dialect, *pieces, end=False)[-len(pieces) :]
    seen = [(reader.feed(event), reader.calls[0].whole) for event in events]
    assert seen == [(False, False)] * (len(pieces) - 1) + [(True, True)]
    early = reader.calls[0].arguments
    reader.close()
    assert reader.calls[0].arguments is early
    assert early == text


@quick
@given(text=texts, data=st.data(), end=st.booleans(), placeholder=st.booleans())
def test_no_proper_prefix_runs(dialect, text, data, end, placeholder):
    prefix = text[: data.draw(st.integers(1, len(text) - 1))]
    pieces = ["{}"] * placeholder + split(data, prefix)
    (call,) = streamed(one_call(dialect, *pieces, end=end)).calls
    assert (verdict(call), call.whole) == (REFUSED, False)


@quick
@given(text=texts, data=st.data(), form=st.sampled_from(["{{}}{0}", "{0}{0}", "{{}}{0}{0}"]))
def test_placeholders_and_resends_do_not_depend_on_the_split(dialect, text, data, form):
    reader = streamed(one_call(dialect, *split(data, form.format(text))))
    assert reader.calls[0].arguments == text


@quick
@given(sent=st.lists(texts, min_size=2, max_size=3), data=st.data())
def test_interleaved_calls_keep_their_own_text(dialect, sent, data):
    queues = [split(data, text) for text in sent]
    turns = data.draw(st.permutations([n for n, queue in enumerate(queues) for _ in queue]))
    events = stream_of(dialect, [(n, queues[n].pop(0)) for n in turns], len(sent))
    assert [call.arguments for call in streamed(events).calls] == sent


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        (['{"a":', '{"a":1}'], REFUSED),
        (['{"a":[', '{"a":[1]}'], REFUSED),
        (['{"a":', '{"a":1}', "}"], {"a": {"a": 1}}),
        (['{"a', '{"a":', '{"a":1}'], {"a": 1}),
        (['{"a', '":1', '{"a":12}'], {"a": 12}),
        (["{}", '{"a', '{"a":1}'], {"a": 1}),
        (['{"a', '{"a":1'], REFUSED),
        (['{"a":1}', '{"a":2}'], REFUSED),
        (['{"a":"\ud83d', '\ude00"}'], {"a": "😀"}),
    ],
)
def test_readings(dialect, pieces, expected):
    assert verdicts(streamed(one_call(dialect, *pieces))) == [("t0", expected)]


def test_a_whole_call_reopens_when_more_comes(dialect):
    *head, placeholder, start, rest = one_call(dialect, "{}", '{"a"', ":1}", end=False)
    reader = fed(head)
    seen = [(reader.feed(event), reader.calls[0].whole) for event in (placeholder, start, rest)]
    assert seen == [(True, True), (True, False), (True, True)]


@pytest.mark.parametrize(
    ("end", "broken", "expected"),
    [(True, False, {}), (False, False, REFUSED), (True, True, REFUSED)],
)
def test_no_text_means_no_arguments_only_after_a_normal_end(dialect, end, broken, expected):
    reader = fed(one_call(dialect, end=end))
    assert not reader.calls[0].whole
    reader.close(broken)
    assert verdicts(reader) == [("t0", expected)]
    assert reader.calls[0].whole is (expected == {})
    assert reader.error is None


def test_sdk_objects_assemble_like_dicts(dialect):
    events = [sdk_object(dialect, event, True) for event in one_call(dialect, '{"a"', ":", "1}")]
    assert verdicts(streamed(events)) == [("t0", {"a": 1})]


def test_a_turn_past_its_limit_is_refused_and_can_still_be_answered(dialect):
    events = stream_of(dialect, [(0, '{"a":1}'), (1, "{}"), (1, "é" * 600)], 2)
    reader, refusal = overflowed(events, 1000)
    assert refusal.code == "too_large"
    assert verdicts(reader) == [("t0", {"a": 1}), ("t1", REFUSED)]
    assert json.dumps(answered(reader)).count('"c1"') == 2


SHAPES = {
    "braces in a string": lambda n: ['{"a":"', *["x}"] * n, '"}'],
    "records": lambda n: ['{"a":[{}', *[',{"b":1}'] * n, "]}"],
    "objects in a row": lambda n: ['{"a":1}', *['{"b":2}'] * n],
    "blanks after the end": lambda n: ['{"a":1}', *[" "] * n],
    "one snapshot after fragments": lambda n: ['{"a":"', *["x"] * n, f'{{"a":"{"x" * n}"}}'],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_assembly_is_linear(dialect, shape):
    def cost(count):
        events = one_call(dialect, *SHAPES[shape](count))
        times = []
        for _ in range(3):
            start = time.thread_time()
            streamed(events)
            times.append(time.thread_time() - start)
        return min(times)

    assert cost(8000) < 64 * cost(500)  # linear gives 16, quadratic 256
