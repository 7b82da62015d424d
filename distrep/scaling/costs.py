"""A model of a run's time for any number of items and workers, fitted to measured runs.

    seconds = centre(items) + work(items) / busy + calls(items) * (per_call + tasks * per_task)

That is one stage. `centre`, `work`, `calls` and the parts in a call are lines. `busy` is the
workers or the parts, whichever are fewer. A call has a task for each part, or for each busy worker
if the parts are held. Training is taken to need as many rounds as in the largest measured run.
"""

import time
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike
from scipy.optimize import nnls

from distrep.cluster.base import Cluster
from distrep.scaling.measure import Measurement
from distrep.scaling.meter import SEARCH, SOLVE, Spent

_PINGS = 15
_BURST = 200


class Line(Struct):
    fixed: float
    per_item: float

    def __call__(self, items: float) -> float:
        return self.fixed + self.per_item * items

    @staticmethod
    def through(items: Sequence[int], values: ArrayLike) -> "Line":
        """Least squares, with neither term negative."""
        terms = np.column_stack([np.ones(len(items)), items])
        return Line(*nnls(terms, np.array(values, float))[0].tolist())


class SchedulerCosts(Struct):
    """Seconds for a call of one task that does nothing, and for each further task."""

    round_trip: float
    per_task: float

    @staticmethod
    def of(cluster: Cluster) -> "SchedulerCosts":
        def seconds(tasks: int) -> float:
            began = time.perf_counter()
            list(cluster.map(abs, range(tasks)))
            return time.perf_counter() - began

        round_trip = median(seconds(1) for _ in range(_PINGS))
        burst = median(seconds(_BURST) for _ in range(3))
        return SchedulerCosts(round_trip, max(burst - round_trip, 0) / (_BURST - 1))


class StageCosts(Struct):
    """`centre` and `work` are seconds for the whole stage, and `per_call` for one call."""

    centre: Line
    work: Line
    per_call: float
    calls: Line
    parts: Line
    held: bool

    @staticmethod
    def fit(runs: Sequence["_Run"], per_task: float, stage: str) -> "StageCosts":
        items, spent = [run.items for run in runs], [run.spent for run in runs]
        calls = np.array([max(each.calls, 1) for each in spent])
        tasks = sum(s.calls * _tasks(s.parts, workers, s.held) for _, workers, s in runs)
        unexplained = sum(each.coordination for each in spent) - tasks * per_task
        largest = max(runs, key=lambda run: run.items)
        parts = largest.spent.parts
        return StageCosts(
            centre=Line.through(items, [each.centre for each in spent]),
            work=Line.through(items, [each.work for each in spent]),
            per_call=max(unexplained, 0) / int(calls.sum()),
            calls=Line(largest.spent.calls, 0) if stage == SEARCH else Line.through(items, calls),
            # The solver fetches batches of one size, however many there are.
            parts=Line(parts, 0) if stage == SOLVE else Line(0, parts / largest.items),
            held=largest.spent.held,
        )

    def seconds(self, items: int, workers: int, per_task: float) -> float:
        parts = self.parts(items)
        working = self.work(items) / max(min(workers, parts), 1)
        coordinating = self.per_call + _tasks(parts, workers, self.held) * per_task
        return self.centre(items) + working + self.calls(items) * coordinating


class CostModel(Struct):
    """`between` is the centre's time outside any stage."""

    scheduler: SchedulerCosts
    stages: dict[str, StageCosts]
    between: Line

    @staticmethod
    def fit(measured: Sequence[Measurement], scheduler: SchedulerCosts) -> "CostModel":
        stages = {
            name: StageCosts.fit(
                [_Run(each.items, each.workers, each.stages[name]) for each in measured],
                scheduler.per_task,
                name,
            )
            for name in measured[0].stages
        }
        between = [run.seconds - sum(s.seconds for s in run.stages.values()) for run in measured]
        return CostModel(scheduler, stages, Line.through([run.items for run in measured], between))

    def stage_seconds(self, items: int, workers: int) -> dict[str, float]:
        per_task = self.scheduler.per_task
        return {name: each.seconds(items, workers, per_task) for name, each in self.stages.items()}

    def seconds(self, items: int, workers: int) -> float:
        return self.between(items) + sum(self.stage_seconds(items, workers).values())


class _Run(NamedTuple):
    items: int
    workers: int
    spent: Spent


def _tasks(parts: float, workers: int, held: bool) -> float:
    return min(parts, workers) if held else parts
