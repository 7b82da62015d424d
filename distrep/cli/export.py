"""`distrep export`."""

from typing import Annotated

from typer import Option

import distrep
from distrep.cli import options
from distrep.cli.terminal import complain, say
from distrep.errors import InputError


def export(
    run: options.RunArgument,
    out: Annotated[
        str | None, Option(metavar="FILE", help="Write the model, for `distrep predict`.")
    ] = None,
    codes: Annotated[
        str | None, Option(metavar="FILE.npz", help="Write all codes, as a SciPy sparse matrix.")
    ] = None,
    boxes: Annotated[
        str | None, Option(metavar="FILE.json", help="Write the test items' boxes, as COCO JSON.")
    ] = None,
) -> None:
    """Write a run's model, codes or boxes, each as one file."""
    from distrep.pipeline.exports import boxes_coco, check_export, codes_npz
    from distrep.store.outputs import is_stream, write_output
    from distrep.store.store import Store

    destinations = [path for path in (out, codes, boxes) if path]
    if not destinations:
        raise InputError("say what to write: --out for the model, --codes or --boxes")
    store = Store.open(run)
    check_export(store, destinations)
    tell = complain if any(map(is_stream, destinations)) else say
    if out:
        distrep.load(run).save(out)
        tell(f"model: {out}")
    if codes:
        write_output(codes, codes_npz(store))
        tell(f"codes: {codes}")
    if boxes:
        write_output(boxes, boxes_coco(store))
        tell(f"boxes: {boxes}")
