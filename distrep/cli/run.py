"""`distrep run`."""

from typing import TYPE_CHECKING, Annotated, Any

from rich.filesize import decimal
from typer import Option

import distrep
from distrep.cli import options
from distrep.cli.terminal import complain, say, say_json, say_table, shown_progress

if TYPE_CHECKING:
    from distrep.pipeline.records import Summary
    from distrep.scaling.estimate import Estimate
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
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only estimate disk, memory and time, from a few items.")
    ] = False,
    workers: options.WorkersOption = None,
    scheduler: options.SchedulerOption = None,
    cluster: options.ClusterOption = None,
    json: options.JsonOption = False,
) -> None:
    """Train a model on labelled items, and test it. The same command again resumes."""
    changes = parsed_settings(settings, folds)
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
    from distrep.pipeline.records import PREDICTIONS, REPORT

    if summary.model_digest is None:
        return [("store", str(store))]
    tested = [("predictions", f"{store}/{PREDICTIONS}")] if summary.metrics else []
    report = [("report", f"{store}/{REPORT}")] if REPORT in store.names("") else []
    return [("model", str(store)), *tested, *report]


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


def say_estimate(needs: "Estimate") -> None:
    stages = [(name, decimal(needs.disk[name]), duration(s)) for name, s in needs.seconds.items()]
    whole = "all", decimal(sum(needs.disk.values())), duration(sum(needs.seconds.values()))
    say_table([("stage", "disk", "time"), *stages, whole])
    say()
    memory = {name: decimal(nbytes) for name, nbytes in needs.memory.items()}
    tried = f"{needs.items_tried:,} were tried, and {needs.items_failed:,} of those failed"
    rows = [
        ("items", f"{needs.items:,}: {tried}"),
        ("workers", f"{needs.workers:,}, each taken to be as quick as a core here"),
        (
            "memory",
            "{centre} at the centre; {worker} a worker, and its share of {codes}".format(**memory),
        ),
    ]
    if needs.disk_free is not None:
        rows.append(("disk free", decimal(needs.disk_free)))
    say_table(rows, numbers=False)
    say("These are rough, and for a run from nothing. Nothing was created.")


def duration(seconds: float) -> str:
    """
    >>> duration(3.14), duration(1000), duration(40_000)
    ('3.1 s', '16.7 min', '11.1 h')
    """
    unit, length = ("h", 3600) if seconds >= 5400 else ("min", 60) if seconds >= 90 else ("s", 1)
    return f"{seconds / length:,.1f} {unit}"


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
