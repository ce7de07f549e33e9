"""The server's time, by which replicas agree on deadlines and expiry."""

import math
import time

from toolrail.core.clock import Clock
from toolrail.core.faults import log
from toolrail.store.sql.postgres_connection import Connection

JUMP_SECONDS = 2.0


class ServerTime:
    """Takes over a clock's `now`, unless that has been set on the clock, as a fake one's is."""

    def __init__(self, clock: Clock) -> None:
        is_real = "now" not in vars(clock)
        self._offset = (clock.now() if is_real else time.time()) - time.monotonic()
        self.jumped_at = -math.inf
        """Times that were read before this monotonic instant may be far off."""
        if is_real:
            clock.now = self.now

    def now(self) -> float:
        return time.monotonic() + self._offset

    def read(self, connection: Connection) -> None:
        """Corrects only by what the answer proves, so a slow one does no harm."""
        asked = time.monotonic()
        [(now,)] = connection.execute("SELECT extract(epoch FROM clock_timestamp())::float8")
        heard, old = time.monotonic(), self._offset
        self._offset = min(max(old, now - heard), now - asked)
        if abs(self._offset - old) > JUMP_SECONDS:
            self.jumped_at = time.monotonic()
            log.warning(
                "The clock here is %+.0f s from PostgreSQL's, which is used in its place.",
                old - self._offset,
            )
