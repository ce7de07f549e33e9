"""`toolrail dashboard`: a store's records and inbox, in the browser."""

import secrets
from contextlib import suppress
from pathlib import Path

import click

from toolrail.cli.operating import by_option, open_engine
from toolrail.cli.serve import needing
from toolrail.cli.terminal import one_line
from toolrail.core.errors import DefinitionError, StoreError
from toolrail.gateway.config import Config


@click.command()
@click.option("--store", metavar="URL", help="The default is $TOOLRAIL_STORE, or ./toolrail.db.")
@click.option(
    "--tools",
    "source",
    metavar="SOURCE",
    type=click.Path(exists=True, path_type=Path),
    help="A Python file with your Engine, for its store and its Undo steps.",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8010, help="Default 8010; 0 takes a free one."
)
@by_option
def dashboard(store: str | None, source: Path | None, port: int, by: str) -> None:
    """Serve the dashboard on this machine, and print the link that signs you in."""
    if not by.strip():
        raise click.BadParameter("give a name.", param_hint="--by")
    try:
        with needing("server"):
            import uvicorn

            from toolrail.gateway import server
            from toolrail.gateway.dashboard.standalone import Standalone
        engine = open_engine(store, source)
        engine.records.runs(limit=1)  # a store that cannot be read is told here, not on a page
        listener = server.listen(Config(port=port))
    except (DefinitionError, StoreError) as error:
        raise click.ClickException(one_line(error, None)) from error
    token = secrets.token_urlsafe(32)
    settings = uvicorn.Config(
        Standalone(engine, token, by), ws="none", log_config=None, access_log=False
    )
    click.echo(f"Open {server.url_of(listener)}/login?token={token}")
    click.echo("Keep the link to yourself: it can approve calls. Ctrl+C stops the dashboard.")
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(settings).run([listener])
