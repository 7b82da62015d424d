"""`distrep demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import distrep
from distrep.cli import options
from distrep.cli.summary import say_summary
from distrep.cli.terminal import complain, say, shown_progress


def demo(
    out: Annotated[Path, Option(metavar="FOLDER", help="Where it all goes.")] = Path(
        "distrep-demo"
    ),
    workers: options.WorkersOption = None,
) -> None:
    """Paste digits into photographs, and learn to read and find them from their labels alone."""
    from distrep.demo import MANIFEST, box_of, draw_boxes, make_digits, overlap

    truth = make_digits(out)
    complain(f"made {len(truth)} pictures. The first run after an install also compiles kernels")
    complain(f"distrep run {out / MANIFEST} --store {out / 'run'}")
    with shown_progress() as progress:
        done = distrep.run(out / MANIFEST, out / "run", workers=workers, progress=progress)
    say_summary(done.summary, done.store)

    predictions = done.predictions
    hits = sum(overlap(box_of(each), truth[each.path][1]) >= 0.5 for each in predictions)
    draw_boxes(out, predictions, truth).save(out / "boxes.png")
    say()
    say(f"{hits} of {len(predictions)} boxes overlap their digit by half or more")
    say(f"see them in {out / 'boxes.png'}")
