"""`distrep export`."""

from typing import Annotated

from typer import Option

import distrep
from distrep.cli import options
from distrep.cli.terminal import say


def export(
    run: options.RunArgument,
    out: Annotated[str, Option(metavar="FILE.npz", help="The model file to write.")],
) -> None:
    """Write a run's model as one file."""
    distrep.load(run).save(out)
    say(f"model: {out}")
