"""`distrep bench`."""

from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from distrep.cli import options
from distrep.cli.summary import duration
from distrep.cli.terminal import complain, say, say_json, say_table
from distrep.errors import InputError

if TYPE_CHECKING:
    from distrep.scaling.bench import Bench, Point

_PLOT_FORMATS = ("png", "svg", "pdf")
_TITLES = {
    "strong": "Strong scaling: the same items on more workers",
    "weak": "Weak scaling: more items on as many more workers",
    "data": "Data scaling: more items on all the workers",
}


def bench(
    source: Annotated[
        str | None, Argument(metavar="[SOURCE]", help="Labelled items. By default, made ones.")
    ] = None,
    items: Annotated[int, Option(metavar="N", min=1, help="The most items in a run.")] = 2048,
    recipe: options.RecipeOption = "latent",
    settings: options.SetOption = None,
    repeats: Annotated[int, Option(metavar="N", min=1, help="Keep the best of so many.")] = 1,
    project_items: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Project for these: the source's, or else a million."),
    ] = None,
    scratch: Annotated[
        str | None, Option(metavar="FOLDER", help="A folder or URL that the workers share.")
    ] = None,
    plot: Annotated[str | None, Option(metavar="FILE.png", help="Draw the results.")] = None,
    workers: options.WorkersOption = None,
    scheduler: options.SchedulerOption = None,
    cluster: options.ClusterOption = None,
    json: options.JsonOption = False,
) -> None:
    """Measure how each stage scales, and project to 1,000 workers."""
    from distrep.cluster.choice import ClusterChoice
    from distrep.scaling import bench as scaling
    from distrep.store.outputs import check_destination, write_output

    plot_format = PurePath(plot or "").suffix.removeprefix(".").lower()
    if plot is not None:
        check_destination(plot)
        if plot_format not in _PLOT_FORMATS:
            raise InputError(f"{plot}: a plot's name ends in one of {', '.join(_PLOT_FORMATS)}")
    found = scaling.bench(
        source,
        recipe,
        options.parsed_settings(settings),
        ClusterChoice(None, workers, scheduler, cluster),
        items=items,
        repeats=repeats,
        scratch=scratch,
        project_items=project_items,
    )
    (say_json if json else _say_tables)(found)
    if plot is not None:
        from distrep.scaling.plot import plot as drawn

        write_output(plot, drawn(found, plot_format))
        complain(f"plot: {plot}")


def _say_tables(found: "Bench") -> None:
    from distrep.scaling.bench import MAIN_STAGES

    stages = [name for name in MAIN_STAGES if name in found.strong[0].speed]
    say("Seconds, and items a second as a multiple of the first row's.")
    for name, title in _TITLES.items():
        rows = [_row(point, stages) for point in getattr(found, name)]
        _section(title, [("workers", "items", *stages), *rows])

    shares = [
        (f"{point.run.workers:,}", *(f"{share:.1%}" for share in point.shares.values()))
        for point in found.strong
    ]
    title = f"Where the time for {found.strong[0].run.items:,} items goes"
    _section(title, [("workers", *found.strong[0].shares), *shares])

    projected = [
        (f"{each.workers:,}", *(duration(each.by_stage()[name]) for name in stages))
        for each in found.projection
    ]
    title = f"PROJECTION, not measured: {found.projection[0].items:,} items"
    _section(title, [("workers", *stages), *projected])
    costs = found.model.scheduler
    say(
        f"The model is within {found.model_error:.0%} of the measured runs. A round trip to the "
        f"scheduler takes {1000 * costs.round_trip:.1f} ms, and a task {1000 * costs.per_task:.1f}."
    )


def _row(point: "Point", stages: list[str]) -> list[str]:
    seconds = point.run.by_stage()
    cells = [f"{seconds[name]:.1f} {point.speed[name]:.2f}x" for name in stages]
    return [f"{point.run.workers:,}", f"{point.run.items:,}", *cells]


def _section(title: str, rows: list) -> None:
    say()
    say(title)
    say_table(rows)
