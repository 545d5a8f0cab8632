"""The `gpusel` command."""

import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import gpusel
from gpusel.cli.bench import bench
from gpusel.cli.evaluate import evaluate
from gpusel.cli.info import info
from gpusel.cli.options import flattened
from gpusel.cli.output import say
from gpusel.cli.pairs import pairs
from gpusel.cli.predict import predict
from gpusel.cli.select import select
from gpusel.cli.train import train
from gpusel.cli.wording import for_the_shell

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (select, pairs, evaluate, train, predict, bench, info):
    app.command()(flattened(command))


def _version(wanted: bool) -> None:
    if wanted:
        print(f"gpusel {gpusel.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    """Pick the few informative genes out of tens of thousands. Try: gpusel select --example srbct"""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A problem with the input ends it with one line on stderr and status 1."""
    try:
        app(arguments, prog_name="gpusel")
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        if os.environ.get("GPUSEL_TRACEBACK"):
            raise
        say("Error: " + (for_the_shell(error) or type(error).__name__))
        sys.exit(1)
