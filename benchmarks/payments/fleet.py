"""Gateways and workers on PostgreSQL, Redis and Temporal, all on loopback."""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[2]))

from tests.postgres import PostgresServer
from tests.programs import Program
from tests.redis_server import RedisServer
from tests.temporal_server import TemporalServer
from tests.throwaway import free_port


class Fleet(NamedTuple):
    servers: dict[str, PostgresServer | RedisServer | TemporalServer]
    gateways: dict[str, Program]
    """By URL."""
    workers: list[Program]
    variables: dict[str, str]
    """TOOLRAIL_TOKEN, and the three URLs."""


@contextmanager
def fleet(
    source: Path,
    gateways: int,
    workers: int,
    variables: Mapping[str, str] = {},
    heartbeat: float = 10,
    fsync: bool = True,
) -> Iterator[Fleet]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="toolrail-fleet-")))
        postgres = stack.enter_context(PostgresServer(fsync))
        redis = stack.enter_context(RedisServer())
        temporal = stack.enter_context(TemporalServer())
        own = {
            "TOOLRAIL_TOKEN": os.urandom(16).hex(),
            "TOOLRAIL_STORE": postgres.fresh_url(),
            "TOOLRAIL_REDIS": redis.fresh_url(timeout=1),
            "TOOLRAIL_TEMPORAL": temporal.fresh_url(heartbeat),
        }
        # As flags too, which come before what the source's own engine names.
        store = ["--store", own["TOOLRAIL_STORE"]]

        def run(name: str, *arguments: object) -> Program:
            command = [*map(str, arguments), str(source.resolve()), *store]
            return stack.enter_context(Program(command, folder / f"{name}.log", variables | own))

        serving = {}
        for number in range(gateways):
            port = free_port()
            serving[f"http://127.0.0.1:{port}"] = run(f"gateway{number}", "serve", "--port", port)
        working = [run(f"worker{number}", "worker") for number in range(workers)]
        for program in (*serving.values(), *working):
            program.wait()
        servers = {"postgresql": postgres, "redis": redis, "temporal": temporal}
        yield Fleet(servers, serving, working, own)
