"""Tools that come with toolrail. Offer one by listing it in `Engine([...])`."""

from toolrail.builtins.results import read_result

__all__ = ["read_result"]
