"""The connection to Redis, and the one script that toolrail runs there."""

import hashlib
import json
import math
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis
from jiter import from_json
from redis.backoff import NoBackoff
from redis.exceptions import NoScriptError
from redis.retry import Retry

from toolrail.core.errors import DefinitionError
from toolrail.store.redis.link import Op

TIMEOUT_SECONDS = 1.0
QUIET_SECONDS = 0.005
"""A connection that has been quiet for longer is checked before it is used."""
LEASE_SECONDS = 5.0
"""How long a slot, a lock or a replica's name outlasts its last renewal, on the server's clock."""
_PARTS = ("prelude", "limits", "breaker", "budget", "cache", "main")
SCRIPT = "\n".join(files(__package__).joinpath(f"{part}.lua").read_text() for part in _PARTS)
_DIGEST = hashlib.sha1(SCRIPT.encode(), usedforsecurity=False).hexdigest()


class Server:
    def __init__(self, url: str) -> None:
        with suppress(ValueError, TypeError, AttributeError, redis.RedisError):  # may quote it
            self._configure(url)
            return
        raise DefinitionError(
            "The Redis URL is not valid. Write 'redis://user:password@host:port/0?prefix=myapp', "
            "and percent-encode any @, /, ?, # or % in the password. A prefix is made of letters, "
            "digits and _.:-, and replicas= is a count."
        )

    def _configure(self, url: str) -> None:
        address, _, query = re.sub("^valkey", "redis", url).partition("?")
        options = dict(parse_qsl(query, keep_blank_values=True, strict_parsing=True))
        prefix = options.pop("prefix", "toolrail")
        self.fewest_replicas = int(options.pop("replicas", 1))
        parts = urlsplit(address)
        # An unescaped password spills into parts that connection errors quote.
        is_whole = parts.scheme == "unix" or re.fullmatch(r"/?\d*", parts.path)
        if not (is_whole and re.fullmatch(r"[\w.:-]+", prefix, re.ASCII)) or "#" in url:
            raise ValueError
        if self.fewest_replicas < 1 or "decode_responses" in options:
            raise ValueError
        self._prefix = f"{prefix}|"
        self._url = f"{address}?{urlencode(options)}"
        self.forget()

    def forget(self) -> None:
        """Start with a new connection, as a forked child must. It connects at first use."""
        pool = redis.ConnectionPool.from_url(
            self._url,
            protocol=2,
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 0),  # sent twice, a refund would be paid twice
        )
        # The client's own calls take more than twice the time of these.
        self._connection: Any = pool.make_connection()
        self._heard_at = math.inf

    def exchange(
        self, replica: str, requests: Sequence[Sequence[Op]]
    ) -> tuple[int, list[list[Any]]]:
        """Do all the requests atomically, in one round trip.

        Returns how many replicas there are, and for each request the answers of its operations
        up to the first that stopped it. Bytes travel beside the JSON, both ways.
        """
        blobs: list[bytes] = []

        def set_aside(blob: bytes) -> int:
            blobs.append(blob)
            return len(blobs)

        text = json.dumps(requests, default=set_aside, check_circular=False)
        reply, *values = self._run(self._prefix, replica, LEASE_SECONDS, text, *blobs)
        replicas, *answers = from_json(reply)
        if values:
            for each in answers:
                if type(each[-1]) is dict and "blob" in each[-1]:
                    each[-1]["blob"] = values[each[-1]["blob"] - 1]
        return replicas, answers

    def close(self) -> None:
        self._connection.disconnect()

    def _run(self, *arguments: object) -> Any:
        connection = self._connection
        if time.monotonic() > self._heard_at + QUIET_SECONDS:
            try:
                connection.can_read()
            except redis.ConnectionError:  # the server has restarted, which is no outage
                connection.disconnect()
        self._heard_at = math.inf
        try:
            connection.send_command("EVALSHA", _DIGEST, 0, *arguments)
            reply = connection.read_response()
        except NoScriptError:
            connection.send_command("EVAL", SCRIPT, 0, *arguments)
            reply = connection.read_response()
        except redis.ResponseError:  # after a failover, its name may lead to another server
            connection.disconnect()
            raise
        self._heard_at = time.monotonic()
        return reply
