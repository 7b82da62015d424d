"""Exact search among anchors of any type, through BLAS.

A float32 matrix product gives |q|^2 + |a|^2 - 2 q.a quickly, but with an error that grows with
the norms and that depends on the shape of the batch. So it serves only to rule anchors out. The
data is centred to keep the norms small, the worst possible error is subtracted, and each anchor
that might still count is measured directly, from float64 differences. Results come from those
measurements alone.
"""

from collections.abc import Iterator

import numpy as np

from distrep.anchors.lists import Groups, Pairs
from distrep.jit import inlined, kernel

_BLOCK = 1024  # anchors in one product
_VISITORS = 256  # queries in one product
_RUN = 32  # products tested at once, which vectorises
_UNDERFLOW = 1e-30  # more than float32 can lose on tiny values
_OVERFLOW = 1e30  # a squared norm beyond which float32 products cannot be trusted


class FloatLists:
    """Anchors, and a centred and scaled float32 copy of them in the order of the lists."""

    def __init__(self, anchors: np.ndarray, lists: Groups) -> None:
        self._anchors, self._lists = anchors, lists
        self._centre = anchors.mean(axis=0, dtype=np.float64)
        spread = (anchors.max(axis=0).astype(np.float64) - anchors.min(axis=0)).max()
        self._scale = 1 / max(spread, 1e-100)
        self._rough = np.empty(anchors.shape, np.float32)
        self._norms = np.empty(len(anchors), np.float32)
        for first in range(0, len(anchors), _BLOCK):
            part = slice(first, first + _BLOCK)
            self._rough[part], self._norms[part] = self._roughen(anchors[lists.members[part]])
        self._rough *= -2

    def search(self, queries: np.ndarray, k: int, limit: float) -> "FloatSearch":
        return FloatSearch(self, queries, k, limit)

    def pairs(self, queries: np.ndarray, limit: float, plan: Groups) -> Pairs:
        indices, squared = np.empty((len(queries), 0), np.int32), np.empty((len(queries), 0))
        limits = np.full(len(queries), limit)
        parts = [np.empty((0, 3)), *self.scan(queries, plan, limits, indices, squared)]
        rows, found, distances = np.concatenate(parts).T
        return Pairs(rows.astype(np.int32), found.astype(np.int32), distances)

    def scan(
        self,
        queries: np.ndarray,
        plan: Groups,
        limits: np.ndarray,
        indices: np.ndarray,
        squared: np.ndarray,
    ) -> list[np.ndarray]:
        """Run the kernel on each product that the plan calls for, and return what it found."""
        queries = queries.astype(np.float64)
        rough, norms = self._roughen(queries)
        found, parts = np.empty((_VISITORS * _BLOCK, 3)), []
        for visitors, block in self._products(plan):
            products = rough[visitors] @ self._rough[block].T
            estimates = products, norms, self._norms[block], self._scale**2
            exact = queries, visitors, self._anchors, self._lists.members[block]
            if count := _sift(*estimates, *exact, limits, indices, squared, found):
                parts.append(found[:count].copy())
        return parts

    def _products(self, plan: Groups) -> Iterator[tuple[np.ndarray, slice]]:
        for number in np.flatnonzero(np.diff(plan.offsets)):
            visitors = plan.members[plan.offsets[number] : plan.offsets[number + 1]]
            start, stop = self._lists.offsets[number : number + 2]
            for block in range(start, stop, _BLOCK):
                for first in range(0, len(visitors), _VISITORS):
                    yield (
                        visitors[first : first + _VISITORS],
                        slice(block, min(block + _BLOCK, stop)),
                    )

    def _roughen(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Centred float32 vectors, and their squared norms less their share of the worst error."""
        with np.errstate(over="ignore"):
            rough = ((vectors - self._centre) * self._scale).astype(np.float32)
            norms = np.einsum("ij,ij->i", rough, rough, dtype=np.float64)
        untrusted = norms > _OVERFLOW
        rough[untrusted] = 0
        error = (vectors.shape[1] + 16) * float(np.finfo(np.float32).eps)
        return rough, np.where(untrusted, -np.inf, norms * (1 - error) - _UNDERFLOW)


class FloatSearch:
    """Each query's nearest anchors so far. Once it has k, its limit is the last one's distance."""

    def __init__(self, lists: FloatLists, queries: np.ndarray, k: int, limit: float) -> None:
        self._lists, self._queries = lists, queries
        self._limits = np.full(len(queries), limit)
        self._indices = np.full((len(queries), k), -1, np.int32)
        self._squared = np.full((len(queries), k), np.inf)

    def visit(self, plan: Groups) -> None:
        self._lists.scan(self._queries, plan, self._limits, self._indices, self._squared)

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.lexsort((self._indices, self._squared))
        rows = np.arange(len(order))[:, None]
        return self._indices[rows, order], self._squared[rows, order]


@kernel
def _sift(
    products: np.ndarray,
    query_norms: np.ndarray,
    anchor_norms: np.ndarray,
    squared_scale: float,
    queries: np.ndarray,
    visitors: np.ndarray,
    anchors: np.ndarray,
    members: np.ndarray,
    limits: np.ndarray,
    indices: np.ndarray,
    squared: np.ndarray,
    found: np.ndarray,
) -> int:
    """Measure the anchors that the products cannot rule out, and keep those within the limits.

    They go to each query's heap of `indices` and `squared`, or, if those have no columns, to
    `found` as (query, index, squared distance). Returns the number found.
    """
    count = 0
    for row, query in enumerate(visitors):
        bound = limits[query] * squared_scale - query_norms[query]
        for run in range(0, len(members), _RUN):
            stop = min(run + _RUN, len(members))
            if not _any_at_most(products[row, run:stop], anchor_norms[run:stop], bound):
                continue
            for column in range(run, stop):
                if products[row, column] + anchor_norms[column] > bound:
                    continue
                index = members[column]
                distance = squared_distance(queries[query], anchors[index])
                if distance > limits[query]:
                    continue
                if indices.shape[1]:
                    _offer(indices[query], squared[query], index, distance)
                    limits[query] = min(limits[query], squared[query, 0])
                    bound = limits[query] * squared_scale - query_norms[query]
                else:
                    found[count, 0], found[count, 1], found[count, 2] = query, index, distance
                    count += 1
    return count


@inlined
def _any_at_most(products: np.ndarray, norms: np.ndarray, bound: float) -> bool:
    passed = False
    for i in range(len(products)):
        passed |= products[i] + norms[i] <= bound
    return passed


@inlined
def squared_distance(query: np.ndarray, anchor: np.ndarray) -> float:
    """From differences, so free of cancellation. The query is float64."""
    total = 0.0
    for j in range(len(query)):
        total += (query[j] - anchor[j]) ** 2
    return total


@inlined
def _offer(indices: np.ndarray, squared: np.ndarray, index: int, distance: float) -> None:
    """Replace the top of a heap, its worst neighbour, if this one is better."""
    if (distance, index) > (squared[0], indices[0]):
        return
    at, child = 0, 1
    while child < len(indices):
        right = min(child + 1, len(indices) - 1)
        if (squared[right], indices[right]) > (squared[child], indices[child]):
            child = right
        if (distance, index) > (squared[child], indices[child]):
            break
        squared[at], indices[at] = squared[child], indices[child]
        at, child = child, 2 * child + 1
    squared[at], indices[at] = distance, index
