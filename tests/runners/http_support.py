"""What the tests of HTTP tools share."""

from toolrail import Engine, Tool
from toolrail.policies import Retry
from toolrail.runners.http import HttpHandler

NO_RETRIES = (Retry(attempts=1),)


def http_tool(method, url, *, policies=NO_RETRIES, **options):
    return Tool.from_schema(
        HttpHandler(method, url, **options),
        name="remote",
        parameters={"type": "object"},
        effect="read" if method in ("GET", "HEAD") else "write",
        policies=policies,
    )


async def call(method, url, arguments=None, **options):
    async with Engine([http_tool(method, url, **options)]) as engine:
        return await engine.call("remote", arguments or {})
