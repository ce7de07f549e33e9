from typing import Annotated

import pytest
from pydantic import Field

from tests.arguments.support import from_function

GOOGLE = """Book a room.
    Args:
        city (str): Where to
            stay.
        days: Overridden.

    Returns:
        A booking.

    Note:
        No pets.
    """
NUMPY = """Book a room.

    Parameters
    ----------
    city : str
        Where to stay.

    Raises
    ------
    KeyError
        If full.

    Notes
    -----
    No pets.
    """
SPHINX = """Book a room.

    :param str city: Where to
        stay.
    :returns: A booking.
    :rtype: dict
    """


@pytest.mark.parametrize(
    ("docstring", "description"),
    [
        (GOOGLE, "Book a room.\n\nNote:\n    No pets."),
        (NUMPY, "Book a room.\n\nNotes\n-----\nNo pets."),
        (SPHINX, "Book a room."),
        ("Args:\n        city: Where to stay.\n    ", ""),
        ("Args:\n        city: Where to stay.\n\n    Returns:\n        A booking.\n    ", ""),
        ("\n    Args:\n        city: Where to stay.\n    ", ""),
        ("Book a room.\n\n    Args：\n        city：Where to stay.\n    ", "Book a room."),
    ],
)
def test_styles(docstring, description):
    def book(city: str, days: Annotated[int, Field(description="Nights.")]): ...

    book.__doc__ = docstring
    parameters = from_function(book)
    assert parameters.description == description
    described = [inner["description"] for inner in parameters.schema["properties"].values()]
    assert described == ["Where to stay.", "Nights."]


@pytest.mark.parametrize(
    ("docstring", "description"),
    [(None, ""), ("Ping.\n\nArgs:\n    none at all", "Ping."), ("Returns: a pong.",) * 2],
)
def test_docstrings_that_describe_no_parameter(docstring, description):
    def ping(host: str): ...

    ping.__doc__ = docstring
    assert from_function(ping).description == description
    assert from_function(ping).schema["properties"] == {"host": {"type": "string"}}
