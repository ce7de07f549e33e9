"""What replicas share through Redis or Valkey: limits, breakers, budgets and caches."""

from typing import TYPE_CHECKING

from toolrail.core.errors import DefinitionError

if TYPE_CHECKING:
    from toolrail.store.redis.link import Link


def open_link(url: str) -> "Link":
    """Does no I/O.

    Raises:
        DefinitionError: The URL is bad, or the extra is missing.
    """
    try:
        from toolrail.store.redis.server import Server
    except ImportError as error:
        raise DefinitionError(
            'redis= needs the redis package. Install it: pip install "toolrail[redis]"'
        ) from error
    from toolrail.store.redis.link import Link

    return Link(Server(url))
