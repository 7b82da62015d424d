"""What every stage is given: a store, a cluster, and a place to say how far it has come."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from distrep.cluster.base import Cluster
from distrep.cluster.choice import ClusterChoice, OnDemand
from distrep.errors import DistrepError
from distrep.outages import outages_told
from distrep.pipeline.records import Journal, Record, Tally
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
    record: Record | None = None  # Its own: a job that races it may replace the store's.

    @contextmanager
    def journaled(self, *, whole: bool = True) -> Iterator[None]:
        """Note in the store how the job ends. One that does not do the `whole` has stopped."""
        try:
            try:
                yield
            except MemoryError:
                cause = f"there is not enough memory for the {self.journal.stage} stage"
                raise DistrepError(f"{cause}. Finished work is kept") from None
            self.journal.state = "finished" if whole else "stopped"
        except BaseException as error:
            self.journal.state = "failed" if isinstance(error, Exception) else "stopped"
            self.journal.error = (
                str(error) if isinstance(error, DistrepError) else type(error).__name__
            )
            raise
        finally:
            with suppress(DistrepError, OSError):
                self.journal.save(self.store)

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


@contextmanager
def resumable(
    store: str | os.PathLike[str] | None, choice: ClusterChoice, urls: list[str], progress: Progress
) -> Iterator[tuple[Cluster, Job | None]]:
    """A cluster for applying a model, and a job on it if there is a store to keep the results."""
    with outages_told():
        opened = None if store is None else Store.create(store)
        with closing(OnDemand(choice, urls, opened)) as cluster:
            job = Job(opened, cluster, progress) if opened else None
            with job.journaled() if job else nullcontext():
                yield cluster, job
