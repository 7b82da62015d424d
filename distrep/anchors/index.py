"""The index that finds the anchors near a descriptor: checks, batches and the choice of method."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from distrep.anchors.checks import checked_count, checked_vectors, native, squared_limit
from distrep.anchors.exact import Exact
from distrep.errors import InputError

_BATCH_ROWS = 8192
_BATCH_VALUES = 2**22


class AnchorIndex:
    """Finds the anchors near each of many queries."""

    def __init__(
        self,
        anchors: ArrayLike,
        method: str = "auto",
        *,
        recall: float = 0.95,
        sample: ArrayLike | None = None,
        neighbours: int = 16,
        seed: int = 0,
    ) -> None:
        self.anchors = native(checked_vectors(anchors, "anchors").copy())
        if not len(self.anchors):
            raise InputError("an index needs at least one anchor")
        if method not in ("auto", "exact"):
            raise InputError(f"method must be auto or exact, not {method!r}")
        self.method, self.measured_recall = "exact", 1.0
        self._searcher = Exact(self.anchors)

    def nearest(
        self, queries: ArrayLike, k: int, *, radius: float | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each query's k nearest anchors: nearest first, and ties by lowest index.

        Parameters
        ----------
        queries : array of shape (queries, dimensions)
        k : int, at most the number of anchors
        radius : float, optional
            Leave out anchors beyond it. Their places hold index -1 and distance infinity.

        Returns
        -------
        indices : int32 array of shape (queries, k)
        distances : float64 array of shape (queries, k), Euclidean and not squared
        """
        queries = checked_vectors(queries, "queries", self.anchors.shape[1])
        k = checked_count(k, "k")
        if k > len(self.anchors):
            raise InputError(f"k is {k}, but there are only {len(self.anchors)} anchors")
        limit = np.inf if radius is None else squared_limit(radius)
        indices, distances = np.empty((len(queries), k), np.int32), np.empty((len(queries), k))
        for rows in _batches(queries, k):
            indices[rows], squared = self._searcher.nearest(native(queries[rows]), k, limit)
            np.sqrt(squared, out=distances[rows])
        return indices, distances

    def within(self, queries: ArrayLike, radius: float) -> sparse.csr_array:
        """The distances <= radius, as a matrix of shape (queries, anchors) with sorted indices.

        A distance of zero is stored. SciPy's sparse arithmetic drops stored zeros, so work on the
        result's `data`.
        """
        queries = checked_vectors(queries, "queries", self.anchors.shape[1])
        limit = squared_limit(radius)
        parts = [sparse.csr_array((0, len(self.anchors)))]
        for rows in _batches(queries):
            batch = native(queries[rows])
            pairs = self._searcher.pairs(batch, limit)
            entries = np.sqrt(pairs.squared), (pairs.rows, pairs.indices)
            parts.append(sparse.csr_array(entries, shape=(len(batch), len(self.anchors))))
        return sparse.vstack(parts, format="csr")

    def to_arrays(self) -> dict[str, np.ndarray]:
        """All that `from_arrays` needs, on any CPU."""
        return {"anchors": self.anchors}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "AnchorIndex":
        """The index that `to_arrays` described."""
        return cls(arrays["anchors"])

    def __reduce__(self) -> tuple[Any, ...]:
        # Packed anchors suit only the CPU that packed them.
        return self.from_arrays, (self.to_arrays(),)


def _batches(queries: np.ndarray, k: int = 0) -> Iterator[slice]:
    """Runs of queries short enough to bound the working memory."""
    size = min(_BATCH_ROWS, max(1, _BATCH_VALUES // (queries.shape[1] + k)))
    return (slice(first, first + size) for first in range(0, len(queries), size))
