"""Timing a job from both ends: each task on its worker, and each call at the centre."""

import os
import socket
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct

from distrep.cluster.base import Cluster, Held
from distrep.cluster.packs import Load, Pack
from distrep.pipeline.records import Journal

R = TypeVar("R")

# The train stage is told as two: the passes that send the weights out, and all the rest.
SEARCH, SOLVE = "search", "solve"


class Spent(Struct):
    """Where a stage's time went.

    Attributes
    ----------
    seconds : from start to end
    waited : of those, the seconds for which the centre waited for the cluster
    busiest : of those, the seconds for which the busiest worker of each call ran tasks
    work : the seconds in tasks, summed over the workers
    parts : the most that one call could be divided into
    held : whether its calls were passes over held parts, each a task for every worker
    """

    seconds: float = 0.0
    waited: float = 0.0
    busiest: float = 0.0
    work: float = 0.0
    calls: int = 0
    parts: int = 0
    held: bool = False

    @property
    def centre(self) -> float:
        return max(self.seconds - self.waited, 0)

    @property
    def coordination(self) -> float:
        """Scheduling, serialising and sending, as far as no task hid them."""
        return self.waited - self.busiest


class _Timed(NamedTuple):
    result: Any
    seconds: float
    thread: tuple[str, int, int]


class Meter:
    """A cluster that books each call to the stage that the journal is at."""

    def __init__(self, cluster: Cluster, journal: Journal) -> None:
        self._cluster = cluster
        self._journal = journal
        self.spent: dict[str, Spent] = defaultdict(Spent)

    def map(
        self, task: Callable[..., R], parts: Sequence[Any], *shared: Any
    ) -> Iterator[tuple[int, R]]:
        began, timings = time.perf_counter(), []
        for number, timed in self._cluster.map(partial(_timed, task), parts, *shared):
            timings.append(timed._replace(result=None))
            yield number, timed.result
        self.book(self._journal.stage, began, timings, len(parts), held=False)

    def hold(self, load: Load, parts: Sequence[Any], sizes: Sequence[int]) -> Held:
        began = time.perf_counter()
        held = self._cluster.hold(partial(_Loaded, load), parts, sizes)
        # In process, the parts are loaded at once. The first pass will report that time.
        return _MeteredHeld(self, held, time.perf_counter() - began)

    def close(self) -> None:
        pass

    def book(self, stage: str, began: float, timings: list[_Timed], parts: int, held: bool) -> None:
        if not timings:
            return
        busy: dict[object, float] = defaultdict(float)
        for each in timings:
            busy[each.thread] += each.seconds
        spent = self.spent[stage]
        spent.waited += time.perf_counter() - began
        spent.busiest += max(busy.values())
        spent.work += sum(busy.values())
        spent.calls += 1
        spent.parts = max(spent.parts, parts)
        spent.held = held

    def stages(self) -> dict[str, Spent]:
        stages = {}
        for name, tally in self._journal.stages.items():
            spent = self.spent[name]
            spent.seconds = tally.seconds
            if name == "train" and (search := self.spent.get(SEARCH)):
                search.seconds = search.waited
                spent.seconds -= search.seconds
                stages[SEARCH] = search
            stages[SOLVE if name == "train" else name] = spent
        return stages


class _MeteredHeld(Held):
    def __init__(self, meter: Meter, held: Held, unbooked: float) -> None:
        self._meter = meter
        self._held = held
        self._unbooked = unbooked
        self._packs: Sequence[Pack] = ()

    def packs(self) -> Sequence[Pack]:
        began, self._packs = time.perf_counter(), self._held.packs()
        self._unbooked += time.perf_counter() - began
        return self._packs

    def map(
        self, task: Callable[..., R], arguments: Mapping[int, Any], shared: Any
    ) -> dict[int, R]:
        began, self._unbooked = time.perf_counter() - self._unbooked, 0.0
        found = self._held.map(partial(_timed_over, task), arguments, shared)
        # A search takes every part. A fetch shares nothing, and has a request for each of its own.
        stage, taken = ("train", arguments.values()) if shared is None else (SEARCH, self._packs)
        self._meter.book(stage, began, list(found.values()), sum(map(len, taken)), held=True)
        return {number: timed.result for number, timed in found.items()}

    def ahead(self, steps: Iterator[R]) -> Iterator[R]:
        """Calls that the centre's own work hides count only as far as it stood still for them."""
        spent, stood = self._meter.spent["train"], 0.0
        waited, busiest, since = spent.waited, spent.busiest, time.perf_counter()
        for step in super().ahead(steps):
            stood += time.perf_counter() - since
            yield step
            since = time.perf_counter()
        if (called := spent.waited - waited) > stood:
            spent.waited = waited + stood
            spent.busiest = busiest + (spent.busiest - busiest) * stood / called


class _Loaded:
    """A pack, and the time that loading it took, which the next task over it reports."""

    def __init__(self, load: Load, parts: list[Any]) -> None:
        self.value, self.unreported, _ = _timed(load, parts)

    def __sizeof__(self) -> int:
        return sys.getsizeof(self.value)


def _timed(task: Callable[..., Any], *arguments: Any) -> _Timed:
    began = time.perf_counter()
    result = task(*arguments)
    thread = socket.gethostname(), os.getpid(), threading.get_ident()
    return _Timed(result, time.perf_counter() - began, thread)


def _timed_over(task: Callable[..., Any], loaded: _Loaded, *arguments: Any) -> _Timed:
    loading, loaded.unreported = loaded.unreported, 0.0
    timed = _timed(task, loaded.value, *arguments)
    return timed._replace(seconds=timed.seconds + loading)
