"""The `distrep` command: its list of commands, and what becomes of an error."""

import gc
import logging
import os
import signal
import sys
import threading
from typing import Annotated, NoReturn

import typer

import distrep
from distrep.cli import bench, demo, export, predict, report, run, scan, sweep, upkeep
from distrep.cli.terminal import TerminalLog, complain
from distrep.errors import DistrepError, InputError
from distrep.outages import outages_told

_INTERRUPTED = 130
_GRACE_SECONDS = 2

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
    scan.scan,
    upkeep.status,
    upkeep.verify,
    report.report,
    export.export,
    upkeep.clean,
    sweep.sweep,
    bench.bench,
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
    # A manifest of a million rows is millions of objects, and none of them is garbage.
    gc.set_threshold(50_000, 20, 100)
    try:
        with outages_told():
            app(prog_name="distrep")
    except MemoryError:
        complain("error: there is not enough memory")
        _fail(1)
    except (DistrepError, OSError) as error:
        complain(f"error: {str(error) or type(error).__name__}")
        _fail(2 if isinstance(error, InputError) else 1)
    except SystemExit as ending:
        if ending.code == _INTERRUPTED:
            _fail(_INTERRUPTED)
        raise
    finally:
        gc.freeze()  # Searching numba's objects for garbage would be a fifth of a short command.


def _fail(status: int) -> NoReturn:
    """Python would wait for the tasks that the job's threads have begun, however long they take."""
    for thread in threading.enumerate():
        if thread.name.startswith("distrep"):
            thread.join(_GRACE_SECONDS)
            if thread.is_alive():
                sys.stdout.flush()
                os._exit(status)
    sys.exit(status)
