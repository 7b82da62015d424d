"""`distrep sweep`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

import distrep
from distrep.cli import options
from distrep.cli.summary import complain_of_problems
from distrep.cli.terminal import say, say_json, say_table, shown_progress

if TYPE_CHECKING:
    from distrep.sweeps import Sweep


def sweep(
    source: options.LabelledSource,
    store: options.StoreOption,
    vary: Annotated[
        list[str],
        Option(metavar="KEY=V1,V2,...", help="Values to try. Repeat it for a grid."),
    ],
    out: Annotated[
        str | None,
        Option(metavar="FOLDER", help="For the table and the plot: RUN/sweep by default."),
    ] = None,
    recipe: options.RecipeOption = "latent",
    settings: options.SetOption = None,
    folds: options.FoldsOption = None,
    retry_failed: Annotated[
        bool, Option("--retry-failed", help="Read again the files that failed before.")
    ] = False,
    workers: options.WorkersOption = None,
    scheduler: options.SchedulerOption = None,
    cluster: options.ClusterOption = None,
    json: options.JsonOption = False,
) -> None:
    """Compare settings, sharing the stages that they have in common.

    The store's own model stays as it is. To keep a combination's model, give its settings to
    `distrep run`, which finds all the work done.
    """
    from distrep.store.store import Store
    from distrep.sweeps.grid import parse_grid

    with shown_progress() as progress:
        found = distrep.sweep(
            source,
            store,
            parse_grid(vary),
            recipe=recipe,
            settings=options.parsed_settings(settings, folds),
            out=out,
            retry_failed=retry_failed,
            workers=workers,
            scheduler=scheduler,
            cluster=cluster,
            progress=progress,
        )
    complain_of_problems(found.rows[-1].summary, Store.open(store))
    if json:
        say_json(found.to_dict())
    else:
        say_sweep(found)


def say_sweep(found: "Sweep") -> None:
    from distrep.sweeps.table import PLOT, TABLE, described, spelled

    rows = [
        (
            *map(spelled, row.varied.values()),
            f"{row.accuracy:.1%}" + ("" if row.spread is None else f" ± {100 * row.spread:.1f}"),
            f"{row.seconds:.1f}",
        )
        for row in found.rows
    ]
    say_table([(*found.keys, "accuracy", "seconds"), *rows])
    say()
    places = ("table", f"{found.folder}/{TABLE}"), ("plot", f"{found.folder}/{PLOT}")
    say_table([("best", described(found.best.varied)), *places], numbers=False)
