"""Tools that come with toolrail. Offer one by listing it in `Engine([...])`."""

from toolrail.builtins.results import read_result
from toolrail.engine.find_tools import find_tools

__all__ = ["find_tools", "read_result"]
