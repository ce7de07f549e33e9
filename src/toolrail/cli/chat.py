"""`toolrail chat`: a conversation with a model that has the source's tools."""

import sys
from typing import Any

import click

from toolrail.cli.talking import RUN_ERRORS, Talk, agent_options, converse
from toolrail.cli.terminal import many_lines, write


@click.command()
@click.argument("source")
@agent_options
def chat(**options: Any) -> None:
    """Talk with a model that has the tools of SOURCE, a line at a time. Ctrl-D ends it.

    After an error, the same line again goes on where the run stopped. The exit status is 1 if the
    last run failed.
    """
    sys.exit(converse(_until_the_end, **options))


async def _until_the_end(talk: Talk) -> bool:
    has_failed = False
    while (prompt := await talk.ask("> ")) is not None:
        if not prompt:
            continue
        try:
            result = await talk.answer(prompt)
        except RUN_ERRORS as error:
            await talk.timeline.flush()
            write(many_lines(f"Error: {error}"), sys.stderr)
            has_failed = True
        else:
            talk.show(result)
            has_failed = False
    return has_failed
