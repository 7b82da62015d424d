"""The `distrep` command: its list of commands, and what becomes of an error."""

import logging
import signal
import sys
from typing import Annotated

import typer

import distrep
from distrep.cli import demo, export, predict, run, upkeep
from distrep.cli.terminal import TerminalLog, complain
from distrep.errors import DistrepError, InputError

app = typer.Typer(
    help=distrep.__doc__,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    run.run,
    predict.predict,
    upkeep.status,
    upkeep.verify,
    export.export,
    upkeep.clean,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        print(f"distrep {distrep.__version__}")
        raise typer.Exit


def main() -> None:
    """Exit with 0 when done, 1 if the job failed, and 2 if the call or the input is wrong."""
    logger = logging.getLogger("distrep")
    logger.addHandler(TerminalLog())
    logger.setLevel(logging.INFO)
    # A batch system's signal to stop is handled as Ctrl-C is.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="distrep")
    except DistrepError as error:
        complain(f"error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
