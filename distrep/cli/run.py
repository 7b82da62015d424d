"""`distrep run`."""

from typing import Annotated

from typer import Option

import distrep
from distrep.cli import options
from distrep.cli.summary import complain_of_problems, places, say_estimate, say_summary
from distrep.cli.terminal import complain, say_json, shown_progress


def run(
    source: options.LabelledSource,
    store: options.StoreOption,
    recipe: options.RecipeOption = "latent",
    settings: options.SetOption = None,
    folds: options.FoldsOption = None,
    until: Annotated[
        str, Option(metavar="STAGE", help="Stop after extract, sample, encode, train or predict.")
    ] = "report",
    update: Annotated[
        bool, Option("--update", help="Keep the last run's anchors, and start from its model.")
    ] = False,
    retry_failed: Annotated[
        bool, Option("--retry-failed", help="Read again the files that failed before.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only estimate disk, memory and time, from a few items.")
    ] = False,
    workers: options.WorkersOption = None,
    scheduler: options.SchedulerOption = None,
    cluster: options.ClusterOption = None,
    json: options.JsonOption = False,
) -> None:
    """Train a model on labelled items, and test it. The same command again resumes."""
    changes = options.parsed_settings(settings, folds)
    if dry_run:
        from distrep.cluster.choice import ClusterChoice
        from distrep.pipeline.request import make_request
        from distrep.scaling.estimate import estimate

        choice = ClusterChoice(None, workers, scheduler, cluster)
        needs = estimate(make_request(source, recipe, changes, until=until), store, choice)
        (say_json if json else say_estimate)(needs)
        return
    with shown_progress() as progress:
        done = distrep.run(
            source,
            store,
            recipe,
            settings=changes,
            until=until,
            update=update,
            retry_failed=retry_failed,
            workers=workers,
            scheduler=scheduler,
            cluster=cluster,
            progress=progress,
        )
    complain_of_problems(done.summary, done.store)
    if json:
        say_json(done.summary)
        for name, place in places(done.summary, done.store):
            complain(f"{name}: {place}")
    else:
        say_summary(done.summary, done.store)
