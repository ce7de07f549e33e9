"""What the operators' commands share: their options, their engine, and their output."""

import asyncio
import dataclasses
import functools
import getpass
import json
import os
import sys
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from toolrail import DefinitionError, Engine, OperatorError, StoreError
from toolrail.cli.sources import DEFAULT_FILE, DEFAULT_STORE, json_option, load_engine
from toolrail.cli.terminal import one_line, write
from toolrail.store.sql.sqlite import path_of

_COMMON = (
    click.option(
        "--store", metavar="URL", help="The default is $TOOLRAIL_STORE, or ./toolrail.db."
    ),
    click.option(
        "--tools",
        "source",
        metavar="SOURCE",
        type=click.Path(exists=True, path_type=Path),
        help="A Python file with your Engine. Its store is used unless one is given.",
    ),
    json_option,
)

by_option = click.option(
    "--by", default=getpass.getuser, help="Who decides. The default is your login name."
)


def with_engine(show: Callable[[Any], list[str]], may_create: bool = False) -> Callable[..., Any]:
    """Make a command of `async (engine, **options)`. `show` puts what it returns into lines."""

    def decorate(command: Callable[..., Awaitable[Any]]) -> Any:
        @functools.wraps(command)
        def run(**options: Any) -> None:
            context = click.get_current_context()
            if context.invoked_subcommand is not None:
                return
            # The common options may stand before or after a subcommand's name.
            outer = context.parent.params if context.parent else {}
            store, source, as_json = (
                options.pop(name) or outer.get(name) for name in ("store", "source", "as_json")
            )
            try:
                outcome = asyncio.run(
                    _use(open_engine(store, source, may_create), command, options)
                )
            except (DefinitionError, OperatorError, StoreError) as error:
                raise click.ClickException(one_line(error, None)) from error
            if as_json:
                click.echo(json.dumps(outcome, default=dataclasses.asdict))
            for line in () if as_json else show(outcome):
                write(one_line(line, None), sys.stdout)

        return functools.reduce(lambda function, option: option(function), _COMMON[::-1], run)

    return decorate


async def _use(engine: Engine, command: Callable[..., Awaitable[Any]], options: Any) -> Any:
    try:
        return await command(engine, **options)
    finally:
        await engine.aclose()


def open_engine(store: str | None, source: Path | None, may_create: bool = False) -> Engine:
    def choose_store(arguments: dict[str, Any]) -> None:
        url = store or arguments.get("store") or os.environ.get("TOOLRAIL_STORE")
        if not url and (may_create or os.path.exists(DEFAULT_FILE)):
            url = DEFAULT_STORE
        if not url:
            raise DefinitionError("Name the store with --store URL or $TOOLRAIL_STORE.")
        # Opening a mistyped path would make an empty store, and report that nothing waits.
        must_exist = url.startswith("sqlite://") and not may_create
        if must_exist and not os.path.exists(path := path_of(url[9:])):
            raise DefinitionError(f"There is no store at {path}.")
        arguments["store"] = url

    if source is not None:
        return load_engine(source, choose_store)
    chosen: dict[str, Any] = {}
    choose_store(chosen)
    return Engine([], **chosen)


def call_text(name: str, arguments: object) -> str:
    """Never shortened: an operator must see all that they decide on."""
    return f"{name} {json.dumps(arguments, ensure_ascii=False)}"


def origin_text(caller_id: str | None, session_id: str | None, at: float) -> str:
    return f"caller {caller_id or '-'}, session {session_id or '-'}, {time_text(at)}"


def time_text(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC"
