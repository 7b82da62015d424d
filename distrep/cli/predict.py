"""`distrep predict`."""

from collections import Counter
from typing import Annotated

from typer import Argument, Option

import distrep
from distrep.cli import options
from distrep.cli.terminal import complain, say, say_json, shown_progress
from distrep.errors import DistrepError

_FAILURES_SHOWN = 5


def predict(
    model: options.ModelArgument,
    source: Annotated[str, Argument(help="A file, a folder or a CSV manifest. Needs no labels.")],
    out: options.OutOption,
    store: options.ResumeOption = None,
    extractor: Annotated[
        str | None,
        Option(metavar="FILE.py:FUNCTION", help="Your own extractor, if the model had one."),
    ] = None,
    workers: options.WorkersOption = None,
    scheduler: options.SchedulerOption = None,
    cluster: options.ClusterOption = None,
    json: options.JsonOption = False,
) -> None:
    """Label new items, and say where the evidence is."""
    from distrep.pipeline.predictions import predictions_csv
    from distrep.store.outputs import check_destination, is_stream, write_output

    check_destination(out, inputs=[source, model])
    predictor = distrep.load(model, extractor=extractor)
    with shown_progress() as progress:
        predictions = predictor.predict(
            source,
            store=store,
            workers=workers,
            scheduler=scheduler,
            cluster=cluster,
            progress=progress,
        )
    write_output(out, predictions_csv(predictions))

    counts = Counter(ok=0, empty=0, failed=0)
    counts.update(each.status for each in predictions)
    for each in [each for each in predictions if each.status == "failed"][:_FAILURES_SHOWN]:
        complain(f"failed: {each.path}: {each.reason}")
    if json:
        say_json({"items": dict(counts), "model_digest": predictor.digest})
    else:
        tally = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        (complain if is_stream(out) else say)(f"{tally}: {out}")
    if counts["failed"] == len(predictions):
        raise DistrepError("no item could be read")
