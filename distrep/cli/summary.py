"""A run's results and an estimate, in words and tables."""

from typing import TYPE_CHECKING

from rich.filesize import decimal

from distrep.cli.terminal import complain, say, say_table

if TYPE_CHECKING:
    from distrep.pipeline.records import Summary
    from distrep.scaling.estimate import Estimate
    from distrep.store.store import Store

_PROBLEMS_SHOWN = 5
_CLASSES_SHOWN = 30


def complain_of_problems(summary: "Summary", store: "Store") -> None:
    from distrep.store.outputs import PROBLEMS

    for kind, count in summary.problem_counts.items():
        shown = [problem for problem in summary.problems if problem.kind == kind][:_PROBLEMS_SHOWN]
        for problem in shown:
            complain(f"{kind}: {problem.path}: {problem.reason}")
        if count > len(shown):
            complain(f"{kind}: {count - len(shown):,} more, in {store}/{PROBLEMS}")


def places(summary: "Summary", store: "Store") -> list[tuple[str, str]]:
    """Where a run's results are."""
    from distrep.store.outputs import PREDICTIONS, REPORT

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
