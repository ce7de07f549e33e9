"""`toolrail run`: one prompt, to a model that has the source's tools."""

import sys
from typing import Any

import click

from toolrail.agent import RunResult
from toolrail.cli.talking import RUN_ERRORS, Talk, agent_options, converse
from toolrail.cli.terminal import many_lines, one_line, write

PAUSED = 3


@click.command()
@click.argument("source")
@click.argument("prompt", required=False)
@agent_options
def run(prompt: str | None, **options: Any) -> None:
    """Have a model answer PROMPT with the tools of SOURCE, and print its answer.

    The timeline goes to standard error. Approvals are asked for on standard input. With no PROMPT,
    the unfinished run of --session is resumed. The exit status is 1 if the model fails or stops at
    a limit, and 3 if the run still waits for an approval.
    """
    if not (options["session_id"] if prompt is None else prompt.strip()):
        raise click.UsageError("Give a PROMPT, or the --session of a run to resume.")

    async def answer(talk: Talk) -> RunResult:
        result = await talk.answer(prompt)
        talk.show(result)
        return result

    try:
        result = converse(answer, **options)
    except RUN_ERRORS as error:
        raise click.ClickException(many_lines(str(error))) from error
    for request in result.pending:
        advice = "Decide it with `toolrail approvals`, and run this again with --session"
        if not result.session._runtime.store.shared:
            advice = "With no --store, it cannot be decided later. The session was"
        waiting = f"{request.name} waits for the approval {request.id}."
        write(one_line(f"{waiting} {advice} {result.session.id}.", None), sys.stderr)
    sys.exit(PAUSED if result.pending else result.status != "answered")
