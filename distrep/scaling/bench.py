"""Strong, weak and data scaling of the main job, and what they suggest for a far larger cluster."""

import logging
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

from msgspec import Struct

from distrep.cluster.choice import ClusterChoice
from distrep.cluster.confined import confined
from distrep.cluster.on_dask import OnDask
from distrep.cluster.preflight import Needs, check_workers
from distrep.errors import InputError
from distrep.pipeline.request import Request, make_request
from distrep.scaling.costs import CostModel, SchedulerCosts
from distrep.scaling.generated import CLASSES, generate
from distrep.scaling.measure import TEST_EVERY, Measurement, measure, some_items, temporary_store
from distrep.sources.files import absolute_url, without_secrets
from distrep.store.outputs import MARKER
from distrep.store.store import Store

logger = logging.getLogger(__name__)

MAIN_STAGES = ("extract", "sample", "encode", "search", "solve", "all")
_PROJECTED_ITEMS = 1_000_000
_PROJECTED_WORKERS = (1, 3, 10, 30, 100, 300, 1000)
_DATA_STEPS = (4, 2, 1)


class Size(NamedTuple):
    items: int
    workers: int


class Point(Struct):
    """A measured run. `speed` is each stage's items a second, over those of its series' first."""

    run: Measurement
    speed: dict[str, float]
    shares: dict[str, float]


class Projected(Struct):
    """What the cost model says. Nothing of this size was run."""

    items: int
    workers: int
    seconds: float
    stages: dict[str, float]

    def by_stage(self) -> dict[str, float]:
        return self.stages | {"all": self.seconds}


class Bench(Struct):
    """What `distrep bench --json` prints. `model_error` is the worst on the measured runs."""

    strong: list[Point]
    weak: list[Point]
    data: list[Point]
    model: CostModel
    model_error: float
    projection: list[Projected]


def bench(
    source: Any,
    recipe: str | os.PathLike[str],
    settings: Mapping[str, Any],
    choice: ClusterChoice,
    *,
    items: int,
    repeats: int = 1,
    scratch: str | None = None,
    project_items: int | None = None,
) -> Bench:
    """With no source, pictures are generated. All that is written goes below `scratch`."""
    if choice.workers == 0:
        raise InputError("bench measures workers, so it needs at least one")
    with ExitStack() as resources:
        place = resources.enter_context(temporary_store(_scratch_folder(scratch, choice)))
        if source is None:
            _check_size(items, CLASSES)
            logger.info("making %s pictures", f"{items:,}")
        request = make_request(
            generate(items, place) if source is None else source, recipe, settings
        )
        listed = request.listing.items
        items, classes = min(items, len(listed)), len({item.label for item in listed})
        _check_size(items, classes)

        dask = resources.enter_context(closing(choice.on_dask()))
        if described := choice.described():
            logger.info("waiting for all %s workers", f"{described.workers:,}")
            dask.client.wait_for_workers(described.workers)
        check_workers(dask, Needs.of([item.url for item in listed], place))
        teams = _teams(dask)
        series = _series(items, sorted(teams), classes * TEST_EVERY)
        runs = _run_all(request, series, teams, repeats, place)
        model = CostModel.fit(list(runs.values()), SchedulerCosts.of(dask))

    larger = project_items or (_PROJECTED_ITEMS if source is None else len(listed))
    return Bench(
        **{name: _points([runs[size] for size in sizes]) for name, sizes in series.items()},
        model=model,
        model_error=max(abs(model.seconds(*size) / run.seconds - 1) for size, run in runs.items()),
        projection=[
            Projected(
                larger, count, model.seconds(larger, count), model.stage_seconds(larger, count)
            )
            for count in _PROJECTED_WORKERS
        ],
    )


def _scratch_folder(scratch: str | None, choice: ClusterChoice) -> str:
    if scratch is None:
        if not choice.is_local:
            raise InputError("on a cluster, bench needs --scratch: a shared folder or URL")
        return tempfile.gettempdir()
    url = above = absolute_url(scratch).rstrip("/")
    while above and not above.endswith(":/"):
        if Store(above).get(MARKER) is not None:
            raise InputError(f"{without_secrets(scratch)}: it is in a store: choose another place")
        above = above.rpartition("/")[0]
    return url


def _check_size(items: int, classes: int) -> None:
    if items < (fewest := max(_DATA_STEPS) * TEST_EVERY * classes):
        raise InputError(f"bench needs {fewest:,} items for {classes:,} classes, not {items:,}")


def _teams(dask: OnDask) -> dict[int, OnDask]:
    """The first 1, 2, 4... workers, and all of them, by their number of threads."""
    threads = {address: each["nthreads"] for address, each in sorted(dask.workers().items())}
    addresses = list(threads)
    fewer = (addresses[: 2**power] for power in range((len(addresses) - 1).bit_length()))
    teams = {sum(map(threads.__getitem__, some)): confined(dask, some) for some in fewer}
    return teams | {sum(threads.values()): dask}


def _series(items: int, workers: list[int], fewest: int) -> dict[str, list[Size]]:
    most = workers[-1]
    weak = (Size(items * count // most, count) for count in workers)
    return {
        "strong": [Size(items, count) for count in workers],
        "weak": [size for size in weak if size.items >= fewest],
        "data": [Size(items // step, most) for step in _DATA_STEPS],
    }


def _run_all(
    request: Request,
    series: dict[str, list[Size]],
    teams: dict[int, OnDask],
    repeats: int,
    scratch: Store,
) -> dict[Size, Measurement]:
    """Each size's quickest run. Sizes take turns, so that a slow spell does not fall on one."""

    def run(size: Size, note: str) -> Measurement:
        logger.info("%s: %s items on %s workers", note, f"{size.items:,}", f"{size.workers:,}")
        items = some_items(request.listing.items, size.items)
        return measure(request, items, teams[size.workers], size.workers, scratch.url)[0]

    run(series["data"][0], "warming up, untimed")
    sizes = sorted({size for sizes in series.values() for size in sizes})
    best: dict[Size, Measurement] = {}
    for number, size in enumerate(sizes * repeats, 1):
        found = run(size, f"run {number} of {len(sizes) * repeats}")
        if size not in best or found.seconds < best[size].seconds:
            best[size] = found
    return best


def _points(runs: Sequence[Measurement]) -> list[Point]:
    def rates(run: Measurement) -> dict[str, float]:
        return {name: run.items / seconds for name, seconds in run.by_stage().items()}

    first = rates(runs[0])
    return [
        Point(run, {name: rate / first[name] for name, rate in rates(run).items()}, run.shares())
        for run in runs
    ]
