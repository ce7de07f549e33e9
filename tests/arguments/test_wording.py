from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from tests.arguments.support import from_function, from_schema, refusal


class Guest(BaseModel):
    name: str
    born: date | None = None


def book(
    room: Literal["single", "double"],
    nights: Annotated[int, Field(ge=1, le=30)] = 1,
    guests: list[Guest] | None = None,
): ...


@pytest.fixture(params=["function", "schema"])
def parameters(request):
    compiled = from_function(book)
    return compiled if request.param == "function" else from_schema(compiled.schema)


def test_one_problem_is_one_line(parameters):
    assert refusal(parameters, {"room": "doubel"}).message == (
        '\'room\' must be "single" or "double", got "doubel" (did you mean "double"?). '
        "Correct that and call it again."
    )


def test_each_problem_has_a_line(parameters):
    refused = refusal(parameters, {"nights": 0, "guests": [{"born": "May"}], "rom": 1, "z": 1})
    assert refused.message.splitlines() == [
        "these arguments are invalid:",
        "- 'nights' must be an integer (at least 1, at most 30), got 0.",
        "- 'guests.0.born' must be a date like 2030-12-31 or null, got \"May\".",
        "- 'guests.0.name' is missing; it must be a string.",
        "- 'rom' is not a known name (did you mean 'room'?).",
        '- \'z\' is not a known name (the names are "room", "nights" and "guests").',
        '- \'room\' is missing; it must be "single" or "double".',
        "Correct them and call it again.",
    ]
    assert refused.fields == ("nights", "guests.0.born", "guests.0.name", "rom", "z", "room")


@pytest.mark.parametrize(("count", "rest"), [(20, "and 12 more"), (20_000, "at least 992 more")])
def test_many_problems_are_counted(parameters, count, rest):
    refused = refusal(parameters, {"room": "single", "guests": [0] * count})
    assert rest in refused.message
    assert len(refused.fields) == 8


def test_huge_input_is_not_echoed(parameters):
    huge = "x" * 100_000
    refused = refusal(parameters, {"room": huge, huge: 1, "nights": [huge]})
    assert len(refused.message) + len("".join(refused.fields)) < 600
