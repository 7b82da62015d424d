"""What a job will need, judged from a run of a few of its items in this process's memory."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
from msgspec import Struct

from distrep.cluster.choice import ClusterChoice
from distrep.cluster.connect import local_size
from distrep.cluster.in_process import InProcess
from distrep.cluster.preflight import Needs, check_workers
from distrep.errors import DistrepError
from distrep.learning.lanes import Weights
from distrep.pipeline.records import Summary
from distrep.pipeline.request import STAGES, Request
from distrep.pipeline.splits import most_training_items
from distrep.scaling.measure import TEST_EVERY, Measurement, measure, some_items
from distrep.scaling.meter import SEARCH, SOLVE
from distrep.sources.files import absolute_url, is_url
from distrep.sources.items import Item

logger = logging.getLogger(__name__)

# So few items mostly pay what any run does, so more are tried where they took under this long.
_ITEMS, _MORE_ITEMS, _QUICK_SECONDS = 64, 512, 2.5
_SCRATCH = "memory://estimate"
_STAGE_OF = {"identify": "extract", SEARCH: "train", SOLVE: "train"}
# A task holds a partition of descriptors, and a copy or two while it works.
_TASK_BYTES = 3 * 2**26
_IMPORTS_BYTES = 2 * 10**8
_CENTRE_BYTES_PER_ITEM = 3000
# The solver keeps several windows' codes for each item, and copies them as they change.
_WORKING_SET_CODES = 8


class Estimate(Struct):
    """For a run from nothing, without start-up or compilation. Sizes are in bytes.

    Attributes
    ----------
    disk, seconds : by stage
    disk_free : where the store is to be, if that is a folder
    memory : of the centre, of each worker, and of the training codes that the workers share
    """

    items: int
    items_tried: int
    items_failed: int
    workers: int
    disk: dict[str, int]
    disk_free: int | None
    memory: dict[str, int]
    seconds: dict[str, float]


def estimate(request: Request, store: str, choice: ClusterChoice) -> Estimate:
    items, workers = request.listing.items, _workers(request, choice)
    logger.info("trying a few items")
    before = psutil.Process().memory_info().rss
    run, summary = _try(request)
    idle = _IMPORTS_BYTES + max(psutil.Process().memory_info().rss - before, 0)
    growth = _growth(request, run)
    wanted = [name for name in STAGES if name in growth and request.reaches(name)]

    seconds = dict.fromkeys(wanted, 0.0)
    for name, spent in run.stages.items():
        if (stage := _STAGE_OF.get(name, name)) in seconds:
            # Of the centre's work, only the solver's grows much with the items.
            seconds[stage] += spent.centre * (growth[stage] if name == SOLVE else 1)
            seconds[stage] += spent.work * growth[stage] / min(workers, len(items))

    disk = {name: run.stored.get(name, 0) for name in wanted}
    for name in {"extract", "encode"} & set(disk):
        disk[name] = round(disk[name] * len(items) / run.items)
    for name in set(disk) - {"extract"}:
        disk[name] *= _trials(request)

    trained = most_training_items(items, request.recipe.split)
    codes = round(run.stored["encode"] / run.items * trained)
    settings = request.recipe.train
    linear = settings.classifier == "linear"
    solver = (
        min(settings.memory_mb * 2**20, _WORKING_SET_CODES * codes)
        if linear
        else 2 * 8 * trained**2
    )
    weights = round(run.stored["train"] * _more_classes(items, run)) if linear else 0
    searched = weights * Weights.copies(len({item.label for item in items}))
    listing = _CENTRE_BYTES_PER_ITEM * len(items)
    memory = {
        # It also has the next round's weights, and those on their way to the workers.
        "centre": round(idle + solver + searched + 2 * weights + listing),
        "worker": round(idle + _TASK_BYTES + searched),
        "codes": codes,
    }
    free = _free(store)
    if free is not None and free < sum(disk.values()):
        logger.warning("the disk is too small: features.stored=false keeps no descriptors")
    return Estimate(
        len(items), run.items, summary.items.failed, workers, disk, free, memory, seconds
    )


def _try(request: Request) -> tuple[Measurement, Summary]:
    """A smaller run goes first, to load or compile the kernels."""
    items = request.listing.items

    def tried(count: int) -> tuple[Measurement, Summary]:
        return measure(request, _few(items, count), InProcess(), 1, _SCRATCH)

    with _quiet():
        with suppress(DistrepError):  # What so few items cannot do, more may.
            tried(2 * TEST_EVERY)
        try:
            run, summary = tried(_ITEMS)
            quick = run.seconds < _QUICK_SECONDS and len(items) >= 4 * _MORE_ITEMS
            return tried(_MORE_ITEMS) if quick else (run, summary)
        except DistrepError as error:
            cause = str(error).partition(f". {_SCRATCH}")[0]
            raise type(error)(f"among the items that were tried: {cause}") from None


def _few(items: list[Item], count: int) -> list[Item]:
    """From as many of the largest classes as can each have enough."""
    largest = dict(Counter(item.label for item in items).most_common(count // TEST_EVERY))
    return some_items([item for item in items if item.label in largest], count)


def _growth(request: Request, run: Measurement) -> dict[str, float]:
    """How many times the few items' work each stage has."""
    items, split, trials = request.listing.items, request.recipe.split, _trials(request)
    trained = most_training_items(items, split)
    tested = len(items) if split.folds else (len(items) - trained) * trials
    more_classes = _more_classes(items, run)
    power = 1 if request.recipe.train.classifier == "linear" else 2
    return {
        "extract": len(items) / run.items,
        "sample": trials * trained / run.trained,
        "encode": trials * len(items) / run.items,
        "train": trials * more_classes * (trained / run.trained) ** power,
        "predict": more_classes * tested / max(run.items - run.trained, 1),
    }


def _more_classes(items: list[Item], run: Measurement) -> float:
    classes = len({item.label for item in items})
    return classes / min(classes, max(run.items, _ITEMS) // TEST_EVERY)


def _trials(request: Request) -> int:
    split = request.recipe.split
    if split.folds == "groups":
        return 1 + len({item.group for item in request.listing.items})
    return 1 + split.folds if split.folds else split.repeats


def _workers(request: Request, choice: ClusterChoice) -> int:
    """No cluster is started, but one that is running is checked."""
    if choice.is_local:
        return local_size() if choice.workers is None else max(choice.workers, 1)
    if described := choice.described():
        return described.workers
    with closing(choice.on_dask()) as dask:
        check_workers(dask, Needs.of([item.url for item in request.listing.items], None))
        return sum(worker["nthreads"] for worker in dask.workers().values())


def _free(store: str) -> int | None:
    if is_url(url := absolute_url(store)):
        return None
    return shutil.disk_usage(next(filter(Path.exists, (Path(url), *Path(url).parents)))).free


@contextmanager
def _quiet() -> Iterator[None]:
    """What a few items are warned of says nothing about the whole."""
    package = logging.getLogger("distrep")
    level = package.level
    package.setLevel(logging.ERROR)
    try:
        yield
    finally:
        package.setLevel(level)
