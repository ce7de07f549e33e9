import io

import pytest

from toolrail.dialects.sse import events


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_events_are_decoded_with_any_line_end(end):
    lines = ['\ufeffdata: {"a":', ": comment", "data:1}", "", "", "event: x", "id: 1", "retry: 5"]
    lines += ['data: {"b":"\u2028:"}', "", "data: [DONE]", ""]
    text = end.join(lines) + end
    for source in (lines, [line + end for line in lines], [text], io.StringIO(text, newline="")):
        assert list(events(source)) == [{"a": 1}, {"b": "\u2028:"}]


def test_a_last_event_is_kept_unless_it_was_cut():
    assert list(events(['data: {"a":1}'])) == [{"a": 1}]
    assert list(events(['data: {"a":1'])) == []


def test_an_error_event_is_an_error_whatever_its_data():
    lines = ["event: error", "data: Overloaded", "", "event: error", 'data: {"error":"x"}']
    assert list(events(lines)) == [{"error": "Overloaded"}, {"error": "x"}]
