"""k-means by Lloyd's algorithm, on the exact search.

Centres keep the descriptors' type, so that uint8 stays on the integer kernel; rounding adds only
1/12 per dimension to the squared error. Lloyd's steps keep heading the same way, so all but the
last overshoot the mean, which about halves the number needed. Any factor below 2 still descends.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from distrep.anchors.checks import checked_count, checked_vectors, native
from distrep.anchors.exact import Exact
from distrep.errors import InputError
from distrep.jit import kernel

_OVERSHOOT = 1.8
_BATCH = 8192


def kmeans(
    descriptors: ArrayLike, count: int, *, iterations: int = 12, seed: int = 0
) -> np.ndarray:
    """Distinct centres that are near the descriptors, in the sense of least squares.

    Parameters
    ----------
    descriptors : array of shape (descriptors, dimensions)
        At least `count` of them must be distinct.
    count : int
    iterations : int
        The most passes over the descriptors.
    seed : int
        Picks the descriptors that centres start from, and those that replace empty clusters.

    Returns
    -------
    centres : array of shape (count, dimensions)
        uint8 for uint8 descriptors, float32 for float32, and otherwise float64.

    Examples
    --------
    >>> descriptors = np.array([[0], [2], [100], [104]], np.uint8)
    >>> sorted(kmeans(descriptors, 2).tolist())
    [[1], [102]]
    """
    points = native(checked_vectors(descriptors, "descriptors"))
    count = checked_count(count, "count")
    iterations = checked_count(iterations, "iterations", least=0)
    rng = np.random.default_rng(checked_count(seed, "seed", least=0))
    centres = distinct_sample(points, count, rng)
    if len(centres) < count:
        raise InputError(f"{count} centres need as many distinct descriptors, not {len(centres)}")
    return refine(points, centres, iterations, rng)


def distinct_sample(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` distinct points, or as many as there are."""
    return _first_distinct(_shuffled(points, rng), count)


def refine(
    points: np.ndarray, centres: np.ndarray, iterations: int, rng: np.random.Generator
) -> np.ndarray:
    """Lloyd's steps. Random points replace the centres that lose their clusters or coincide."""
    for remaining in reversed(range(iterations)):
        kept, means = _cluster_means(points, centres)
        if np.array_equal(_cast(means, points.dtype), centres):
            break
        moved = kept + _OVERSHOOT * (means - kept) if remaining else means
        candidates = chain(_cast(moved, points.dtype), _shuffled(points, rng))
        centres = _first_distinct(candidates, len(centres))
    return centres


def assign(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The number of each point's nearest centre."""
    search, labels = Exact(native(centres)), np.empty(len(points), np.int32)
    for first in range(0, len(points), _BATCH):
        labels[first : first + _BATCH] = search.nearest(points[first : first + _BATCH], 1)[0][:, 0]
    return labels


def _cluster_means(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres whose clusters are not empty, and those clusters' means."""
    labels, sums = assign(points, centres), np.zeros(centres.shape)
    _add_by_label(points, labels, sums)
    sizes = np.bincount(labels, minlength=len(centres))
    used = sizes > 0
    return centres[used], sums[used] / sizes[used, None]


@kernel
def _add_by_label(points: np.ndarray, labels: np.ndarray, sums: np.ndarray) -> None:
    for i, label in enumerate(labels):
        for j in range(points.shape[1]):
            sums[label, j] += points[i, j]


def _cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (values.round().clip(0, 255) if dtype == np.uint8 else values).astype(dtype)


def _shuffled(points: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The points in a random order, which is not drawn until one is needed."""
    for row in rng.permutation(len(points)):
        yield points[row]


def _first_distinct(rows: Iterator[np.ndarray], count: int) -> np.ndarray:
    distinct: dict[bytes, np.ndarray] = {}
    for row in rows:
        distinct.setdefault((row + 0).tobytes(), row)  # adding 0 turns -0.0 into 0.0
        if len(distinct) == count:
            break
    return np.array(list(distinct.values()))
