"""The index that finds the anchors near a descriptor: checks, batches and the choice of method."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from distrep.anchors.checks import checked_count, checked_vectors, native, squared_limit
from distrep.anchors.exact import Exact
from distrep.anchors.graph import Graph
from distrep.anchors.ivf import InvertedFile
from distrep.anchors.tuning import Tuned, trial_queries, tune
from distrep.errors import InputError

_APPROXIMATE: dict[str, type[InvertedFile] | type[Graph]] = {
    "ivf": InvertedFile,
    "nndescent": Graph,
}
METHODS = ("auto", "exact", *_APPROXIMATE)

_MOST_ANCHORS = 2**31 - 1
_BATCH_ROWS = 8192
_BATCH_VALUES = 2**22

# "auto" turns to the inverted file from this many anchors, if a query also takes this many
# products.
_IVF_ANCHORS = 20_000
_IVF_PRODUCTS = 2**22

# Anchors are easier queries than fresh ones, having neighbours from their own picture or clip.
# When they stand in for a sample, they are allowed only this share of the misses.
_STAND_IN_MISSES = 0.8


class AnchorIndex:
    """Finds the anchors near each of many queries, by Euclidean distance.

    A query's result depends only on that query and the index. Threads may share an index.

    Parameters
    ----------
    anchors : array of shape (anchors, dimensions)
        Copied. Search is fastest when anchors and queries are both uint8.
    method : "auto", "exact", "ivf" or "nndescent"
        The last two may miss neighbours, but the distances that they report are exact. "auto"
        picks "exact" or "ivf" by the anchors' number, dimensions and type.
    recall : float in (0, 1]
        The share of true neighbours that an approximate method must find, on average, for any k.
    sample : array of shape (queries, dimensions), optional
        Typical queries to tune on. By default some of the anchors stand in.
    neighbours : int
        The k that matters most: it gets a setting of its own, and `measured_recall` refers to it.
    seed : int

    Attributes
    ----------
    anchors : read-only array of shape (anchors, dimensions): uint8, float32 or float64
    method : str, the one in use
    measured_recall : float, on the sample; 1.0 for exact search

    Examples
    --------
    >>> index = AnchorIndex(np.array([[0, 0], [3, 4], [6, 8]], np.uint8))
    >>> indices, distances = index.nearest([[3, 4]], k=2)
    >>> indices.tolist(), distances.tolist()
    ([[1, 0]], [[0.0, 5.0]])
    >>> index.within([[0, 0]], radius=5).indices.tolist()
    [0, 1]
    """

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
        count, width = self.anchors.shape
        if not 0 < count <= _MOST_ANCHORS:
            raise InputError(f"an index needs at least one anchor and under 2**31, not {count}")
        if method not in METHODS:
            raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
        if not isinstance(recall, Real) or not 0 < recall <= 1:
            raise InputError(f"recall must be above 0 and at most 1, not {recall!r}")
        if sample is not None and not len(sample := checked_vectors(sample, "sample", width)):
            raise InputError("sample must hold at least one query")
        neighbours = checked_count(neighbours, "neighbours")
        rng = np.random.default_rng(checked_count(seed, "seed", least=0))

        self.method: str = _suited_method(self.anchors, recall) if method == "auto" else method
        self.measured_recall: float = 1.0
        self._searcher: Exact | Tuned = Exact(self.anchors)
        if self.method != "exact":
            queries, held_out = trial_queries(self.anchors, sample, rng)
            target = recall if sample is not None else 1 - _STAND_IN_MISSES * (1 - recall)
            untuned = _APPROXIMATE[self.method].build(self.anchors, held_out, rng)
            tuned, self.measured_recall = tune(self.anchors, untuned, queries, target, neighbours)
            if method == "auto" and tuned.effort(neighbours) is None:
                self.method = "exact"
            else:
                self._searcher = tuned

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
        """All that `from_arrays` needs, on any CPU: arrays of numbers, none without dimensions."""
        arrays = {
            "anchors": self.anchors,
            "method": np.frombuffer(self.method.encode(), np.uint8),
            "measured_recall": np.array([self.measured_recall]),
        }
        if isinstance(self._searcher, Tuned):
            arrays |= {"efforts": self._searcher.efforts, **self._searcher.method.arrays}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "AnchorIndex":
        """The index that `to_arrays` described, without fitting or tuning it again."""
        try:
            index = cls(arrays["anchors"], "exact")
            index.method = arrays["method"].tobytes().decode()
            index.measured_recall = float(arrays["measured_recall"][0])
            if index.method != "exact":
                method = _APPROXIMATE[index.method](index.anchors, arrays)
                index._searcher = Tuned(index.anchors, method, arrays["efforts"])
        except KeyError as error:
            raise InputError(
                f"these arrays are not an index: {error} is missing or unknown"
            ) from error
        return index

    def __reduce__(self) -> tuple[Any, ...]:
        # Packed anchors suit only the CPU that packed them.
        return self.from_arrays, (self.to_arrays(),)


def _suited_method(anchors: np.ndarray, recall: float) -> str:
    large = len(anchors) >= _IVF_ANCHORS and anchors.size >= _IVF_PRODUCTS
    return "ivf" if large and recall < 1 else "exact"


def _batches(queries: np.ndarray, k: int = 0) -> Iterator[slice]:
    """Runs of queries short enough to bound the working memory."""
    size = min(_BATCH_ROWS, max(1, _BATCH_VALUES // (queries.shape[1] + k)))
    return (slice(first, first + size) for first in range(0, len(queries), size))
