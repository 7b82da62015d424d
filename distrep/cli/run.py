"""`distrep run`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import distrep
from distrep.cli import options
from distrep.cli.terminal import complain, say, say_json, say_table, shown_progress

if TYPE_CHECKING:
    from distrep.pipeline.records import Summary
    from distrep.store.store import Store

_PROBLEMS_SHOWN = 5
_CLASSES_SHOWN = 30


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
    workers: options.WorkersOption = None,
    scheduler: options.SchedulerOption = None,
    cluster: options.ClusterOption = None,
    json: options.JsonOption = False,
) -> None:
    """Train a model on labelled items, and test it. The same command again resumes."""
    with shown_progress() as progress:
        done = distrep.run(
            source,
            store,
            recipe,
            settings=parsed_settings(settings, folds),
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


def parsed_settings(texts: list[str] | None, folds: str | None = None) -> dict[str, Any]:
    from distrep.pipeline.recipes import parse_setting

    return dict(map(parse_setting, [*(texts or []), *([f"split.folds={folds}"] if folds else [])]))


def complain_of_problems(summary: "Summary", store: "Store") -> None:
    from distrep.pipeline.records import PROBLEMS

    for kind, count in summary.problem_counts.items():
        shown = [problem for problem in summary.problems if problem.kind == kind][:_PROBLEMS_SHOWN]
        for problem in shown:
            complain(f"{kind}: {problem.path}: {problem.reason}")
        if count > len(shown):
            complain(f"{kind}: {count - len(shown):,} more, in {store}/{PROBLEMS}")


def places(summary: "Summary", store: "Store") -> list[tuple[str, str]]:
    """Where a run's results are."""
    from distrep.pipeline.records import PREDICTIONS

    if summary.model_digest is None:
        return [("store", str(store))]
    tested = [("predictions", f"{store}/{PREDICTIONS}")] if summary.metrics else []
    return [("model", str(store)), *tested]


def say_summary(summary: "Summary", store: "Store") -> None:
    metrics, items = summary.metrics, summary.items
    if metrics and len(metrics.classes) <= _CLASSES_SHOWN:
        tested = map(sum, metrics.confusion)
        figures = map(_percent, metrics.class_accuracy), map(_percent, metrics.average_precision)
        header = "class", "tested", "accuracy", "average precision"
        say_table([header, *zip(metrics.classes, tested, *figures, strict=True)])
        say()

    rows = [("items", f"{items.ok:,} ok, {items.empty:,} empty, {items.failed:,} failed")]
    if summary.split:
        rows.append(("split", summary.split))
    if metrics:
        accuracy = f"{_percent(summary.mean_class_accuracy)} mean per class"
        if (spread := metrics.accuracy_spread) is not None:
            accuracy += f", with a standard deviation of {100 * spread:.1f} points between splits"
        rows.append(("accuracy", accuracy))
    times = (f"{name} {tally.seconds:.1f}" for name, tally in summary.stages.items())
    rows.append(("seconds", ", ".join(times)))
    say_table([*rows, *places(summary, store)], numbers=False)


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
