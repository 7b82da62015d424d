"""One run of the main job on some of a source's items, in a store that is thrown away."""

import secrets
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import msgspec
import numpy as np
from msgspec import Struct

from distrep.cluster.base import Cluster
from distrep.pipeline.flow import run_job
from distrep.pipeline.job import Job
from distrep.pipeline.records import Journal, Summary
from distrep.pipeline.request import Request
from distrep.ragged import ranks_within
from distrep.scaling.meter import Meter, Spent
from distrep.settings import Recipe, Split
from distrep.sources.items import Item
from distrep.store.store import Store

# One item in so many of a class is tested, and so this is the fewest that a class can have.
TEST_EVERY = 4


class Measurement(Struct):
    """`stored` is the bytes of each stage's results."""

    items: int
    trained: int
    workers: int
    seconds: float
    stages: dict[str, Spent]
    stored: dict[str, int]

    def by_stage(self) -> dict[str, float]:
        """Seconds, with the whole run's as "all"."""
        return {name: each.seconds for name, each in self.stages.items()} | {"all": self.seconds}

    def shares(self) -> dict[str, float]:
        """Of the run's time. `uneven` is the wait for whichever worker had the most to do."""
        stages = self.stages.values()
        tasks = sum(min(each.work / self.workers, each.busiest) for each in stages)
        seconds = {
            "tasks": tasks,
            "uneven": sum(each.busiest for each in stages) - tasks,
            "coordination": sum(each.coordination for each in stages),
            "centre": self.seconds - sum(each.waited for each in stages),
        }
        return {name: each / self.seconds for name, each in seconds.items()}


def some_items(items: Sequence[Item], count: int) -> list[Item]:
    """A seeded draw that takes from each class in turn, with a split of its own."""
    numbers: dict[str | None, int] = {}
    labels = np.array([numbers.setdefault(item.label, len(numbers)) for item in items])
    drawn = np.random.default_rng(0).permutation(len(items))
    turns = ranks_within(labels[drawn])
    return [
        items[drawn[at]]._replace(split="train" if (turns[at] + 1) % TEST_EVERY else "test")
        for at in turns.argsort(stable=True)[:count]
    ]


def measure(
    request: Request, items: list[Item], cluster: Cluster, workers: int, scratch: str
) -> tuple[Measurement, Summary]:
    """The items' own split is used, and no report is made."""
    request = replace(
        request,
        listing=request.listing._replace(items=items, passed_over=[]),
        recipe=_one_split(request.recipe),
        timed_recipe=_one_split(request.timed_recipe),
        until="predict",
    )
    with temporary_store(scratch) as store:
        journal = Journal()
        meter, began = Meter(cluster, journal), time.perf_counter()
        summary = run_job(Job(store, meter, journal=journal), request)
        seconds = time.perf_counter() - began
        stored: Counter[str] = Counter()
        for shelf in journal.shelves:
            stored[shelf.partition("/")[0]] += sum(c.nbytes for c in store.commits(shelf).values())
    trained = sum(item.split == "train" for item in items)
    return Measurement(len(items), trained, workers, seconds, meter.stages(), dict(stored)), summary


@contextmanager
def temporary_store(folder: str) -> Iterator[Store]:
    store = Store.create(f"{folder}/distrep-{secrets.token_hex(6)}")
    try:
        yield store
    finally:
        store.remove("")


def _one_split(recipe: Recipe) -> Recipe:
    return msgspec.structs.replace(recipe, split=Split())
