"""A benchmark as one picture."""

import io
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from distrep.scaling.bench import MAIN_STAGES, Bench, Point

_COLOURS = ("#0072b2", "#999999", "#009e73", "#d55e00", "#cc79a7", "black")


def plot(bench: Bench, file_format: str) -> bytes:
    figure = Figure(figsize=(11, 8), layout="constrained")
    strong, weak, data, projected = figure.subplots(2, 2).flat

    workers = [point.run.workers for point in bench.strong]
    _lines(strong, workers, [point.speed for point in bench.strong], "workers", "speed-up")
    strong.plot(workers, [count / workers[0] for count in workers], ":", color="grey")
    strong.set(title=f"Strong: {bench.strong[0].run.items:,} items (dotted: ideal)")

    workers = [point.run.workers for point in bench.weak]
    efficiencies = [
        {name: speed * workers[0] / point.run.workers for name, speed in point.speed.items()}
        for point in bench.weak
    ]
    _lines(weak, workers, efficiencies, "workers", "efficiency")
    weak.axhline(1, linestyle=":", color="grey")
    last = bench.weak[-1].run
    weak.set(title=f"Weak: {last.items // last.workers:,} items a worker", ylim=(0, None))

    items = [point.run.items for point in bench.data]
    _lines(data, items, list(map(_ms_per_item, bench.data)), "items", "milliseconds an item")
    data.set(title=f"Data: {last.workers:,} workers", ylim=(0, None))

    workers = [each.workers for each in bench.projection]
    seconds = [each.by_stage() for each in bench.projection]
    _lines(projected, workers, seconds, "workers", "seconds", style="--")
    title = f"PROJECTION, not measured: {bench.projection[0].items:,} items"
    projected.set(title=title, yscale="log", facecolor="#f6f6f6")

    figure.legend(*strong.get_legend_handles_labels(), loc="outside upper center", ncols=6)
    file = io.BytesIO()
    figure.savefig(file, format=file_format, dpi=110)
    return file.getvalue()


def _ms_per_item(point: Point) -> dict[str, float]:
    return {name: 1000 * each / point.run.items for name, each in point.run.by_stage().items()}


def _lines(
    axes: Axes,
    places: Sequence[int],
    values: Sequence[dict[str, float]],
    across: str,
    up: str,
    style: str = "o-",
) -> None:
    for name, colour in zip(MAIN_STAGES, _COLOURS, strict=True):
        if name in values[0]:
            axes.plot(places, [each[name] for each in values], style, color=colour, label=name)
    axes.set(xscale="log", xlabel=across, ylabel=up)
    axes.set_xticks(places, [f"{place:,}" for place in places])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.spines[["top", "right"]].set_visible(False)
