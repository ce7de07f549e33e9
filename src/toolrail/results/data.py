"""Between JSON text and plain data."""

from typing import Any

from jiter import from_json, to_json


def parse(text: str) -> Any:
    """Text that is not JSON, which a user's policy may have written, counts as a string."""
    try:
        return from_json(text.encode(), allow_inf_nan=False)
    except ValueError:
        return text.encode(errors="replace").decode()


def dump(data: Any) -> str:
    return to_json(data).decode()
