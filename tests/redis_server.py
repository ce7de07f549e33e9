"""A throwaway Redis server on loopback, for tests and benchmarks."""

import importlib.util
import itertools
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tests.throwaway import Throwaway


def _program() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


def why_unavailable() -> str | None:
    if not importlib.util.find_spec("redis"):
        return "the redis package is not installed"
    return None if _program() else "Redis is not installed (no redis-server found)"


class RedisServer(Throwaway):
    def __init__(self) -> None:
        self.password = os.urandom(12).hex()
        self._numbers = itertools.count()

    @property
    def url(self) -> str:
        return f"redis://:{self.password}@127.0.0.1:{self.port}/0"

    def start(self) -> None:
        import redis

        if self.process:
            return
        settings = {"bind": "127.0.0.1", "port": self.port, "requirepass": self.password}
        settings |= {"appendonly": "yes", "appendfsync": "no", "save": "", "logfile": "log"}
        options = [str(part) for name, value in settings.items() for part in (f"--{name}", value)]
        self.process = subprocess.Popen([str(_program()), *options], cwd=self._folder)
        end = time.monotonic() + 30
        while self.process.poll() is None and time.monotonic() < end:
            with suppress(redis.ConnectionError), self.client() as client:
                client.ping()
                return
            time.sleep(0.01)
        with open(f"{self._folder}/log") as log:
            raise RuntimeError(f"Redis did not start: {log.read()}")

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """It accepts connections, and answers nothing."""
        assert self.process
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def client(self) -> Any:
        import redis

        return redis.Redis.from_url(self.url)

    def fresh_url(self, timeout: float = 20) -> str:
        """The URL of a new, empty prefix. A busy machine must not pass for an outage."""
        return f"{self.url}?prefix=app{next(self._numbers)}&socket_timeout={timeout}"
