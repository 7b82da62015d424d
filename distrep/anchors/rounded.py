"""Exact search among anchors of any type, through the integer search.

Vectors are clipped to a box and rounded to bytes. Clipping only shortens distances, and rounding
moves each vector by a known *slip*. So in steps of the grid,

    true distance >= distance between the bytes - the query's slip - the anchor's slip.

The widest dimension sets the step. So where a few are far wider than the rest, as after PCA, a
rotation first mixes them with the others.

The integer search names candidates, which are measured directly, from float64 differences. Results
come from those measurements alone. A query is done when the bound shows that no other anchor could
do better. Until then it asks for more candidates, and at last for all the anchors.
"""

import math
from typing import NamedTuple

import numpy as np

from distrep.anchors.distances import insert_in_order, squared_distance
from distrep.anchors.integer import MAX_NEIGHBOURS, MAX_WIDTH, IntegerLists
from distrep.anchors.lists import Groups, Pairs
from distrep.jit import inlined, kernel

_SAMPLE = 1024
# The box leaves out one in so many of the sample at each end, and is then made this much wider.
_OUTLYING, _MARGIN = 500, 1.25
_WORTH_MIXING = 0.8
_SHORTEST_STRIDE = 8  # shorter ones would not vectorise
_GROWTH = 6
# Keeping n candidates in order costs about as much as measuring n^2 / this many anchors.
_SORTING_PAYS = 32
_PAIRS_AT_ONCE = 2**23
_FLOAT_ERROR = 1e-12  # of a vector's length: far more than float64 loses


class _Grid(NamedTuple):
    """Level 0 of a vector is at `origin`, after it is taken from `centre` and perhaps `mixed`."""

    centre: np.ndarray
    mixed: bool
    origin: np.ndarray
    step: float

    @staticmethod
    def fit(anchors: np.ndarray) -> "_Grid":
        """Whole numbers that fit in a byte stay as they are, and so do not slip."""
        sample = anchors[:: -(-len(anchors) // _SAMPLE), :MAX_WIDTH].astype(np.float64)
        zeros = np.zeros(sample.shape[1])
        if sample.min() >= 0 and sample.max() <= 255 and not (sample % 1).any():
            return _Grid(zeros, False, zeros, 1.0)
        centre = np.median(sample, axis=0)
        plain, mixed = (_Grid._around(sample - centre, centre, each) for each in (False, True))
        return mixed if mixed.step < _WORTH_MIXING * plain.step else plain

    @staticmethod
    def _around(sample: np.ndarray, centre: np.ndarray, mixed: bool) -> "_Grid":
        ordered = np.sort(_all_mixed(sample) if mixed else sample, axis=0)
        lows, highs = ordered[len(sample) // _OUTLYING], ordered[-1 - len(sample) // _OUTLYING]
        step = max(_MARGIN * float((highs - lows).max()) / 255, 1e-100)
        return _Grid(centre, mixed, (lows + highs) / 2 - 127.5 * step, step)


class RoundedLists:
    """Anchors, and their bytes in lists. Distances and limits are squared."""

    def __init__(self, anchors: np.ndarray, lists: Groups) -> None:
        self._anchors, self._grid = anchors, _Grid.fit(anchors)
        levels, slips = _rounded(anchors, self._grid)
        self._bytes, self._slip = IntegerLists(levels, lists), slips.max()

    def nearest(
        self, queries: np.ndarray, k: int, limit: float, visits: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        levels, slips, limits = self._widened(queries, limit)
        best = np.full((len(queries), k), -1, np.int32), np.full((len(queries), k), np.inf)
        rows, count = np.arange(len(queries)), _first_candidates(k, levels.shape[1])
        while len(rows) and count <= min(MAX_NEIGHBOURS, len(self._anchors)):
            named, rough = self._bytes.nearest(levels[rows], count, limits[rows], visits[rows])
            squared = _floors(rough, slips[rows], self._grid.step)
            last = squared[:, -1].copy()
            _measure(queries, rows, self._anchors, named, k, squared)
            _keep_nearest(rows, named, squared, limit, *best)
            unsure = (named[:, -1] >= 0) & (last <= best[1][rows, -1])
            rows, count = rows[unsure], _GROWTH * count
            if count**2 > _SORTING_PAYS * len(self._anchors):
                break
        for some in self._few_at_a_time(rows):
            named = np.tile(np.arange(len(self._anchors), dtype=np.int32), (len(some), 1))
            squared = np.zeros(named.shape)
            _measure(queries, some, self._anchors, named, k, squared)
            if k > MAX_NEIGHBOURS:  # Inserting out of order would take time in proportion to k.
                named = squared.argsort(axis=1, stable=True).astype(np.int32)
                squared.sort(axis=1)
            _keep_nearest(some, named, squared, limit, *best)
        return best

    def pairs(self, queries: np.ndarray, limit: float, visits: np.ndarray) -> Pairs:
        levels, _, limits = self._widened(queries, limit)
        parts = []
        for some in self._few_at_a_time(np.arange(len(queries))):
            named = self._bytes.pairs(levels[some], limits[some], visits[some])
            rows, squared = some[named.rows], np.zeros((len(named.rows), 1))
            _measure(queries, rows, self._anchors, named.indices.reshape(-1, 1), 1, squared)
            near = squared[:, 0] <= limit
            parts.append((rows[near].astype(np.int32), named.indices[near], squared[near, 0]))
        return Pairs(*map(np.concatenate, zip(*parts, strict=True)))

    def _widened(self, queries: np.ndarray, limit: float) -> tuple[np.ndarray, ...]:
        """Each query's bytes, its slip with any anchor's, and its limit among the bytes."""
        levels, slips = _rounded(queries, self._grid)
        slips += self._slip
        return levels, slips, (np.sqrt(limit) / self._grid.step + slips).clip(0, 1e10) ** 2

    def _few_at_a_time(self, rows: np.ndarray) -> list[np.ndarray]:
        """Where the grid is too coarse for the data, every anchor is a candidate."""
        size = -(-_PAIRS_AT_ONCE // len(self._anchors))
        return [rows[first : first + size] for first in range(0, len(rows), size)]


def _first_candidates(k: int, width: int) -> int:
    """Enough for nearly every query. Slips grow with the root of the dimensions."""
    return math.ceil((3 * k + 5) * math.sqrt(max(width / 128, 1)))


@kernel
def _rounded(vectors: np.ndarray, grid: _Grid) -> tuple[np.ndarray, np.ndarray]:
    """The bytes and the slips. Dimensions past the grid's are dropped, which only shortens too."""
    centred = np.empty(len(grid.centre))
    levels, slips = np.empty((len(vectors), len(centred)), np.uint8), np.empty(len(vectors))
    for i in range(len(vectors)):
        for j in range(len(centred)):
            centred[j] = vectors[i, j] - grid.centre[j]
        if grid.mixed:
            _mix(centred)
        slip = length = 0.0
        for j in range(len(centred)):
            place = min(max((centred[j] - grid.origin[j]) / grid.step, 0.0), 255.0)
            level = np.int32(place + 0.5)
            levels[i, j] = level
            slip += (place - level) ** 2
            length += abs(centred[j]) / grid.step + 255
        slips[i] = np.sqrt(slip) + _FLOAT_ERROR * length
    return levels, slips


@kernel
def _all_mixed(vectors: np.ndarray) -> np.ndarray:
    mixed = vectors.copy()
    for i in range(len(mixed)):
        _mix(mixed[i])
    return mixed


@inlined
def _mix(vector: np.ndarray) -> None:
    """The longer strides of a Hadamard transform: each turns pairs of dimensions by 45 degrees."""
    stride = _SHORTEST_STRIDE
    while stride < len(vector):
        for start in range(0, len(vector) - stride, 2 * stride):
            firsts, seconds = vector[start:], vector[start + stride :]
            for j in range(min(stride, len(seconds))):
                a, b = math.sqrt(0.5) * firsts[j], math.sqrt(0.5) * seconds[j]
                firsts[j], seconds[j] = a + b, a - b
        stride *= 2


@kernel
def _floors(rough: np.ndarray, slips: np.ndarray, step: float) -> np.ndarray:
    """The least that squared distances can be, given those between the bytes."""
    for i in range(len(rough)):
        for j in range(rough.shape[1]):
            rough[i, j] = (max(np.sqrt(rough[i, j]) - slips[i], 0.0) * step) ** 2
    return rough


@kernel
def _measure(
    queries: np.ndarray,
    rows: np.ndarray,
    anchors: np.ndarray,
    named: np.ndarray,
    k: int,
    squared: np.ndarray,
) -> None:
    """Replace the floors in `squared` with the distances from query `rows[i]` to `named[i]`.

    An anchor whose floor shows that it cannot beat the first k is infinitely far.
    """
    for i in range(len(rows)):
        worst = 0.0
        for j in range(named.shape[1]):
            if named[i, j] < 0 or (j >= k and squared[i, j] > worst):
                squared[i, j] = np.inf
            else:
                squared[i, j] = squared_distance(queries, rows[i], anchors, named[i, j])
                worst = max(worst, squared[i, j]) if j < k else worst


@kernel
def _keep_nearest(
    rows: np.ndarray,
    named: np.ndarray,
    measured: np.ndarray,
    limit: float,
    indices: np.ndarray,
    squared: np.ndarray,
) -> None:
    """Replace these rows of `indices` and `squared` with the best of their candidates."""
    for i in range(len(rows)):
        own, distances, filled = indices[rows[i]], squared[rows[i]], 0
        for j in range(named.shape[1]):
            if measured[i, j] < np.inf and measured[i, j] <= limit:
                insert_in_order(own, distances, filled, named[i, j], measured[i, j])
                filled = min(filled + 1, len(own))
