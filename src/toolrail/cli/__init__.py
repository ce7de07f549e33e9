"""The `toolrail` command. Each subcommand is the function of its name in the module of its name."""

from importlib import import_module

import click

COMMANDS = (
    "approvals",
    "call",
    "canary",
    "chat",
    "dashboard",
    "diff",
    "eval",
    "init",
    "keys",
    "ledger",
    "lint",
    "list",
    "mcp-config",
    "replay",
    "run",
    "report",
    "schemas",
    "tail",
    "trace",
    "serve",
    "store",
    "worker",
)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(import_module(f"{__name__}.{name}"), name)
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="toolrail", prog_name="toolrail")
def main() -> None:
    """Check and run a language model's tool calls."""
