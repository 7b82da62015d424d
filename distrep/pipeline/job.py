"""What every stage is given: a store, a cluster, and a place to say how far it has come."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from distrep.cluster.base import Cluster
from distrep.pipeline.records import Journal, Tally
from distrep.store.store import Arrays, Commit, Store


class Progress(Protocol):
    def start(self, stage: str, total: int | None, unit: str) -> None:
        """A stage has this much work to do, or an amount that cannot be known."""

    def advance(self, amount: int, note: str = "") -> None: ...


class Silent:
    def start(self, stage: str, total: int | None, unit: str) -> None:
        pass

    def advance(self, amount: int, note: str = "") -> None:
        pass


@dataclass
class Job:
    store: Store
    cluster: Cluster
    progress: Progress = field(default_factory=Silent)
    journal: Journal = field(default_factory=Journal)

    @contextmanager
    def stage(self, name: str) -> Iterator[Tally]:
        """Time a stage. One that runs for each of several splits adds up."""
        tally = self.journal.stages.setdefault(name, Tally())
        self.journal.stage = name
        began = time.perf_counter()
        try:
            yield tally
        finally:
            tally.seconds += time.perf_counter() - began

    def use(self, shelf: str, items: int | None = None) -> dict[str, Commit]:
        """What is on a shelf that this job needs. Noting the need keeps `clean` away from it."""
        if shelf not in self.journal.shelves:
            self.journal.shelves[shelf] = items
            self.journal.save(self.store)
        return self.store.commits(shelf)

    def once(self, shelf: str, compute: Callable[[], tuple[Arrays, dict[str, Any]]]) -> Commit:
        """The one result of a stage that is not partitioned, computed unless it is there."""
        tally = self.journal.stages[self.journal.stage]
        if commit := self.use(shelf).get("all"):
            tally.partitions_reused += 1
            return commit
        arrays, facts = compute()
        tally.partitions_computed += 1
        return self.store.write(shelf, "all", arrays, **facts)

    def map(
        self, task: Callable[..., Any], parts: Sequence[Any], sizes: Sequence[int], *shared: Any
    ) -> Iterator[tuple[int, Any]]:
        """`Cluster.map`, with progress shown. `sizes` is the number of items in each part."""
        if parts:
            self.progress.start(self.journal.stage, int(sum(sizes)), "items")
        for number, result in self.cluster.map(task, parts, *shared):
            self.progress.advance(int(sizes[number]))
            yield number, result
