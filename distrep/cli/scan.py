"""`distrep scan`."""

import sys
from collections import Counter
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import distrep
from distrep.cli import options
from distrep.cli.terminal import complain, say, say_json, say_table, shown_progress
from distrep.errors import DistrepError
from distrep.settings import MIN_SCORE, Features

if TYPE_CHECKING:
    from distrep.pipeline.scan.results import Evaluation


def scan(
    model: options.ModelArgument,
    videos: Annotated[
        list[str], Argument(metavar="VIDEO...", help="Videos, or folders or manifests of them.")
    ],
    out: options.OutOption,
    truth: Annotated[
        str | None,
        Option(
            metavar="FILE|FOLDER",
            help="Report precision and recall against a CSV manifest, or VIRAT's events files.",
        ),
    ] = None,
    rule: Annotated[
        str,
        Option(
            metavar="virat|strict",
            help="A match overlaps by a tenth, or by half and is the only one.",
        ),
    ] = "virat",
    min_score: Annotated[
        float, Option(metavar="X", help="Leave out weaker events. A training item scores about 1.")
    ] = MIN_SCORE,
    draw: Annotated[
        str | None,
        Option(metavar="FILE.mp4|FOLDER", help="Write a copy of each video, with its events."),
    ] = None,
    timeout: Annotated[
        float, Option(metavar="SECONDS", help="The time allowed for ten seconds of video.")
    ] = Features().timeout,
    store: options.ResumeOption = None,
    workers: options.WorkersOption = None,
    scheduler: options.SchedulerOption = None,
    cluster: options.ClusterOption = None,
    json: options.JsonOption = False,
) -> None:
    """Find events in long, untrimmed video."""
    from distrep.pipeline.predictions import predictions_csv
    from distrep.pipeline.scan.copies import copy_paths
    from distrep.pipeline.scan.flow import listed_videos
    from distrep.store.outputs import check_destination, is_stream, write_output

    check_destination(out, inputs=filter(None, [model, *videos, truth, draw]))
    if draw:
        copy_paths(draw, listed_videos(videos))  # A bad place is refused before the work.
    predictor = distrep.load(model)
    with shown_progress() as progress:
        found = predictor.scan(
            videos,
            truth=truth,
            rule=rule,
            min_score=min_score,
            timeout=timeout,
            store=store,
            workers=workers,
            scheduler=scheduler,
            cluster=cluster,
            progress=progress,
        )
    write_output(out, predictions_csv(found.rows))

    counts = Counter(ok=0, empty=0, failed=0)
    counts.update(video.status for video in found.videos)
    for video in found.videos:
        if video.reason:
            complain(f"failed: {video.item.path}: {video.reason}")
    events = len(found.events)
    if json:
        say_json(
            {
                "items": dict(counts),
                "events": events,
                "evaluation": found.evaluation,
                "model_digest": predictor.digest,
                "stages": {"scan": found.tally},
            }
        )
    else:
        read = counts["ok"] + counts["empty"]
        tally = f"{events:,} event{'s' * (events != 1)} in {read:,} video{'s' * (read != 1)}"
        with redirect_stdout(sys.stderr if is_stream(out) else sys.stdout):
            if found.evaluation:
                _say_evaluation(found.evaluation)
            say(f"{tally}: {out}")
    if draw:  # Last, so that a full disk or Ctrl-C loses only the copies.
        with shown_progress() as progress:
            predictor.draw(found, draw, progress=progress)
    if counts["failed"]:
        raise DistrepError(
            f"{counts['failed']:,} of {len(found.videos):,} videos could not be read"
        )


def _say_evaluation(evaluation: "Evaluation") -> None:
    def shown(rate: float | None, form: str) -> str:
        return "-" if rate is None else format(rate, form)

    header = f"{evaluation.rule} rule", "true", "found", "precision", "recall", "false a minute"
    rows = [
        (
            *(label, each.true, each.found),
            *(shown(each.precision, ".1%"), shown(each.recall, ".1%")),
            shown(each.false_alarms_per_minute, ".2f"),
        )
        for label, each in [*evaluation.classes.items(), ("all", evaluation.overall)]
    ]
    say_table([header, *rows])
