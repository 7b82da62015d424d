"""Holding an approximate method to a target recall.

A method trades time for recall through one whole number, its effort. Tuning searches exactly for
a sample of queries, and finds for each of several k the least effort whose recall clears the
target by more than the sample's own error. Where a method cannot reach the target with less work
than exact search, or finds fewer than k anchors, exact search answers.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from distrep.anchors.checks import native
from distrep.anchors.exact import Exact
from distrep.anchors.lists import Pairs

_TRIAL_QUERIES = 2000
_TUNED_K = (1, 2, 4, 8, 16, 32, 64, 128, 256)
_STANDARD_ERRORS = 3.0


class Trial(NamedTuple):
    """Queries, and their true neighbours and squared distances, of shape (queries, most k)."""

    queries: np.ndarray
    neighbours: np.ndarray
    squared: np.ndarray


class Approximate(Protocol):
    """A search whose recall grows with its effort. Distances and limits are squared."""

    arrays: dict[str, np.ndarray]  # what restores it, beside the anchors
    most_effort: int  # beyond which exact search is the better choice

    def nearest(
        self, queries: np.ndarray, k: int, limit: float, effort: int
    ) -> tuple[np.ndarray, np.ndarray]: ...

    def pairs(self, queries: np.ndarray, limit: float, effort: int) -> Pairs: ...

    def finder(self, trial: Trial) -> Callable[[int, int], np.ndarray]:
        """A function of (k, effort) that marks the true neighbours found: (queries, k) booleans."""


class Tuned:
    """An approximate method, and rows of (k, effort) in ascending order."""

    def __init__(self, anchors: np.ndarray, method: Approximate, efforts: np.ndarray) -> None:
        self.method, self.efforts = method, efforts
        self._exact = Exact(anchors)

    def effort(self, k: int) -> int | None:
        """The effort that k neighbours need, or None if they need exact search."""
        row = min(bisect_left(self.efforts[:, 0], k), len(self.efforts) - 1)
        tuned_k, effort = self.efforts[row].tolist()
        effort = math.ceil(effort * max(1, k / tuned_k))  # safe: the need grows slower than k
        return effort if effort <= self.method.most_effort else None

    def nearest(self, queries: np.ndarray, k: int, limit: float) -> tuple[np.ndarray, np.ndarray]:
        effort = self.effort(k)
        if effort is None:
            return self._exact.nearest(queries, k, limit)
        indices, squared = self.method.nearest(queries, k, limit, effort)
        if limit == np.inf and (short := indices[:, -1] < 0).any():
            indices[short], squared[short] = self._exact.nearest(queries[short], k)
        return indices, squared

    def pairs(self, queries: np.ndarray, limit: float) -> Pairs:
        """Search as for k neighbours, and again with a larger k for queries that have many."""
        pending, parts, k = np.arange(len(queries), dtype=np.int32), [], 32
        while len(pending):
            batch, effort = queries[pending], self.effort(k)
            if effort is None:
                found, done = self._exact.pairs(batch, limit), np.ones(len(batch), bool)
            else:
                found = self.method.pairs(batch, limit, effort)
                done = np.bincount(found.rows, minlength=len(batch)) <= k // 2
            kept = done[found.rows]
            parts.append((pending[found.rows[kept]], found.indices[kept], found.squared[kept]))
            pending, k = pending[~done], 8 * k
        return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def trial_queries(
    anchors: np.ndarray, sample: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Queries to tune on, and the rows of the anchors that were borrowed for want of a sample."""
    if sample is not None:
        return native(sample[rng.permutation(len(sample))[:_TRIAL_QUERIES]]), np.empty(0, int)
    rows = rng.permutation(len(anchors))[: min(_TRIAL_QUERIES, len(anchors) // 2)]
    return native(anchors[rows] if len(rows) else anchors), rows


def tune(
    anchors: np.ndarray, method: Approximate, queries: np.ndarray, recall: float, neighbours: int
) -> tuple[Tuned, float]:
    """The tuned method, and its recall of that many neighbours on the queries."""
    neighbours = min(neighbours, len(anchors))
    tuned_k = sorted({neighbours, *(k for k in _TUNED_K if k < len(anchors))})
    found = method.finder(_trial(anchors, queries, tuned_k[-1]))
    efforts, effort = {}, 1
    for k in tuned_k:
        while effort <= method.most_effort and _assured(found(k, effort)) < recall:
            effort += 1 + effort // 16
        efforts[k] = effort
    tuned = Tuned(anchors, method, np.array(list(efforts.items()), np.int64))
    if tuned.effort(neighbours) is None:
        return tuned, 1.0
    return tuned, float(found(neighbours, efforts[neighbours]).mean())


def _trial(anchors: np.ndarray, queries: np.ndarray, k: int) -> Trial:
    """True neighbours without a query's own copies, which any method finds and fresh ones lack."""
    indices, squared = Exact(anchors).nearest(queries, min(2 * k, len(anchors)))
    copies = (squared == 0).sum(axis=1, keepdims=True)
    columns = np.minimum(copies + np.arange(k), indices.shape[1] - 1)
    return Trial(queries, *(np.take_along_axis(part, columns, 1) for part in (indices, squared)))


def _assured(found: np.ndarray) -> float:
    """A recall that fresh queries will reach. One miss is added, as no sample can show 1."""
    recalls = np.append(found.mean(axis=1), 0)
    return float(recalls.mean() - _STANDARD_ERRORS * recalls.std() / math.sqrt(len(recalls)))
