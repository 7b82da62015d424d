"""The SVM with the exact histogram-intersection kernel, on sparse codes.

    K(a, b) = sum over features of min(a, b)

Only features that both items have contribute. So one side is held by columns, as an inverted
index. The other side rides in the lanes of a vector, 16 items at a time, and a feature's list is
walked once for all of them, or not at all if none has that feature. Every pair's terms are added
in the order of the features, so its value does not depend on which other items are present.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from distrep import simd
from distrep.encoding.codes import Codes
from distrep.encoding.rows import mark, no_marks, span
from distrep.errors import InputError
from distrep.jit import kernel
from distrep.learning.boxes import box_sums
from distrep.learning.linear import Decisions, whole_boxes
from distrep.learning.windows import WindowSpace
from distrep.simd import LANES

# The Gram matrix is held whole: 1.8 GB at this size.
MAX_ITEMS = 15_000

# The running sums of this many rows stay in the cache, and so do this many features' lists.
_ROWS_AT_ONCE = 128
_FEATURES_AT_ONCE = 1024
# Sums are float32 within a stretch of the features and float64 across, which keeps six digits.
_STRETCHES = 16


def refuse_too_many(
    items: int, instead: str = "set train.classifier=linear, encode.power=0.5 and anchors.count"
) -> None:
    if items > MAX_ITEMS:
        raise InputError(
            f"the intersection-kernel SVM takes at most {MAX_ITEMS:,} training items, not "
            f"{items:,}. The linear SVM on square roots scales, and is as accurate: {instead}"
        )


def pyramid_histograms(codes: Codes, space: WindowSpace) -> sparse.csr_array:
    """Each item's pyramid as one row of unit sum, weighted as in Lazebnik et al. 2006."""
    regions = space.tables.regions[0]
    items = codes.rows // space.cells
    sums = box_sums(
        codes, space, np.repeat(np.arange(items), len(regions)), np.tile(regions, items)
    )
    level_weights = 0.5 ** (space.levels - np.maximum(np.arange(space.levels), 1))
    weights = np.repeat(level_weights, space.level_sizes).astype(np.float32)
    width = len(regions) * sums.anchor_count
    index_type = sparse.get_index_dtype(maxval=max(width, len(sums.anchors)))
    columns, values = np.empty(len(sums.anchors), index_type), np.empty(len(sums.anchors), "f4")
    _side_by_side(sums, weights, columns, values)
    offsets = sums.offsets[:: len(regions)].astype(index_type)
    return sparse.csr_array((values, columns, offsets), (items, width))


def intersection_gram(rows: sparse.csr_array, others: sparse.csc_array) -> np.ndarray:
    """The kernel between each of `rows` and each of `others`, which are items held by columns.

    Both are `float32`, not negative, and without repeated entries. Rows have sorted indices.
    """
    offsets, features, values = _unsigned(rows)
    lists, (count, width) = _unsigned(others), others.shape
    edges = np.linspace(0, width, min(_STRETCHES, width // _FEATURES_AT_ONCE + 1) + 1).astype(int)
    gram = np.empty((rows.shape[0], count))
    for first in range(0, len(gram), _ROWS_AT_ONCE):
        bounds = offsets[first : first + _ROWS_AT_ONCE + 1]
        cursors, ends = bounds[:-1].copy(), bounds[1:]
        totals = np.zeros((-(-len(ends) // LANES), count * LANES))
        for start, stop in pairwise(edges):
            sums = simd.aligned_zeros(totals.shape)
            _intersect(cursors, ends, features, values, *lists, start, stop, sums)
            totals += sums
        by_row = totals.reshape(len(totals), count, LANES).swapaxes(1, 2)
        gram[first : first + len(ends)] = np.concatenate(by_row)[: len(ends)]
    return gram


def kernel_scores(
    rows: sparse.csr_array,
    support: sparse.csc_array,
    coefficients: np.ndarray,
    intercepts: np.ndarray,
) -> np.ndarray:
    """Each row's score for each class. Only a strip of the kernel's values is held at a time."""
    scores = np.empty((rows.shape[0], len(intercepts)))
    for first in range(0, len(scores), _ROWS_AT_ONCE):
        strip = np.s_[first : first + _ROWS_AT_ONCE]
        gram = intersection_gram(rows[strip], support)
        # Unlike BLAS, einsum adds in one order however many rows there are.
        scores[strip] = np.einsum("is,sc->ic", gram, coefficients) + intercepts
    return scores


def _unsigned(matrix: sparse.sparray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Unsigned indices spare the kernel numba's check for negative ones."""
    unsigned = f"u{matrix.indices.itemsize}"
    return matrix.indptr.view(unsigned), matrix.indices.view(unsigned), matrix.data


def fit_one_against_rest(
    gram: np.ndarray, labels: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients (items, classes) and intercepts (classes,). Items of no cost are held out."""
    from sklearn.svm import SVC

    used = np.flatnonzero(costs)
    if len(used) < len(costs):
        gram = gram[np.ix_(used, used)]
    classes = labels.max() + 1
    coefficients, intercepts = np.zeros((len(labels), classes)), np.zeros(classes)
    for label in range(1 if classes == 2 else 0, classes):
        svm = SVC(kernel="precomputed").fit(gram, labels[used] == label, sample_weight=costs[used])
        coefficients[used[svm.support_], label] = svm.dual_coef_[0]
        intercepts[label] = svm.intercept_[0]
    if classes == 2:  # One machine decides both.
        coefficients[:, 0], intercepts[0] = -coefficients[:, 1], -intercepts[1]
    return coefficients, intercepts


@dataclass(frozen=True)
class IntersectionClassifier:
    """`support` is the support vectors' histograms, and `coefficients` (support, classes)."""

    space: WindowSpace
    support: sparse.csc_array
    coefficients: np.ndarray
    intercepts: np.ndarray

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            "values": self.support.data,
            "vectors": self.support.indices,
            "offsets": self.support.indptr,
            "coefficients": self.coefficients,
            "intercepts": self.intercepts,
        }

    @staticmethod
    def from_arrays(space: WindowSpace, arrays: dict[str, np.ndarray]) -> "IntersectionClassifier":
        shape = len(arrays["coefficients"]), len(arrays["offsets"]) - 1
        support = sparse.csc_array((arrays["values"], arrays["vectors"], arrays["offsets"]), shape)
        return IntersectionClassifier(space, support, arrays["coefficients"], arrays["intercepts"])

    def decide(self, codes: Codes) -> Decisions:
        rows = pyramid_histograms(codes, self.space)
        scores = kernel_scores(rows, self.support, self.coefficients, self.intercepts)
        no_heat = np.zeros((len(scores), self.space.cells), np.float32)
        return Decisions(scores.astype(np.float32), whole_boxes(len(scores), self.space), no_heat)


@kernel
def _side_by_side(
    sums: Codes, weights: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> None:
    """Lay each item's regions along one row, each times its weight, and scale it to unit sum."""
    for first in range(0, len(sums.offsets) - 1, len(weights)):
        total = 0.0
        for region in range(len(weights)):
            for entry in span(sums, first + region):
                columns[entry] = region * sums.anchor_count + sums.anchors[entry]
                values[entry] = weights[region] * sums.values[entry, 0]
                total += values[entry]
        for entry in range(sums.offsets[first], sums.offsets[first + len(weights)]):
            values[entry] /= total or 1.0


@kernel
def _intersect(
    cursors: np.ndarray,
    ends: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    list_offsets: np.ndarray,
    listed_items: np.ndarray,
    listed_values: np.ndarray,
    start: int,
    stop: int,
    sums: np.ndarray,
) -> None:
    """Add the terms of the features from `start` to `stop`, and move each row's cursor past them.

    `sums` is (groups of rows, listed items x lanes).
    """
    spread = np.zeros(_FEATURES_AT_ONCE * LANES, np.float32)
    marks = no_marks(_FEATURES_AT_ONCE)
    for low in range(start, stop, _FEATURES_AT_ONCE):
        high = min(low + _FEATURES_AT_ONCE, stop)
        for group in range(len(sums)):
            for row in range(group * LANES, min((group + 1) * LANES, len(ends))):
                entry = np.int64(cursors[row])
                while entry < ends[row] and features[entry] < high:
                    slot = np.int64(features[entry]) - low
                    spread[slot * LANES + row % LANES] = values[entry]
                    mark(marks, int(slot))
                    entry += 1
                cursors[row] = entry

            own = sums[group]
            for word in range(len(marks)):
                while marks[word]:
                    slot = 64 * word + simd.lowest_bit(marks[word])
                    marks[word] &= marks[word] - np.uint64(1)
                    ours = simd.load(LANES, spread, slot * LANES)
                    simd.store(spread, slot * LANES, simd.full(LANES, 0))
                    for other in range(list_offsets[low + slot], list_offsets[low + slot + 1]):
                        theirs = simd.full(LANES, listed_values[other])
                        least = simd.where_greater(ours, theirs, theirs, ours)
                        at = np.int64(listed_items[other]) * LANES
                        simd.store(own, at, simd.load(LANES, own, at) + least)
