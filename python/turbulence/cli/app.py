"""The list of commands."""

from typing import Annotated

import typer

import turbulence
from turbulence.cli.demo import demo
from turbulence.cli.evaluate import evaluate
from turbulence.cli.info import info
from turbulence.cli.restore import restore
from turbulence.cli.simulate import simulate
from turbulence.cli.text import say

app = typer.Typer(
    add_completion=False, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
)
for command in (restore, simulate, evaluate, demo, info):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version and exit.")] = False,
) -> None:
    """Restore footage shot through turbulent air."""
    if version:
        say(f"turbulence {turbulence.__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        raise typer.TyperException("Give a command: restore, simulate, evaluate, demo or info.")
