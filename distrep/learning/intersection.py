"""The SVM with the exact histogram-intersection kernel, on sparse codes.

    K(a, b) = sum over features of min(a, b)

Only features that both items have contribute. So one side is held by columns, as an inverted
index, and the work is the number of shared features rather than pairs times length.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from distrep.encoding.codes import Codes
from distrep.errors import InputError
from distrep.jit import kernel
from distrep.learning.boxes import box_sums
from distrep.learning.linear import Decisions, whole_boxes
from distrep.learning.windows import WindowSpace

# The Gram matrix is held whole: 1.8 GB at this size.
MAX_ITEMS = 15_000


def refuse_too_many(items: int) -> None:
    if items > MAX_ITEMS:
        raise InputError(
            f"the intersection-kernel SVM takes at most {MAX_ITEMS:,} training items, not "
            f"{items:,}. The linear SVM on square roots scales, and is as accurate: "
            "set train.classifier=linear and encode.power=0.5"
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
    histograms = sums.to_scipy(len(regions))
    histograms.data *= weights[histograms.indices // sums.dimensions]
    for start, end in zip(histograms.indptr[:-1], histograms.indptr[1:], strict=True):
        histograms.data[start:end] /= histograms.data[start:end].sum() or 1
    return histograms


def intersection_gram(rows: sparse.csr_array, others: sparse.csc_array) -> np.ndarray:
    """The kernel between each of `rows` and each of `others`, which are items held by columns."""
    gram = np.zeros((rows.shape[0], others.shape[0]))
    _intersect(*_unsigned(rows), *_unsigned(others), gram)
    return gram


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
    for label in range(classes):
        svm = SVC(kernel="precomputed").fit(gram, labels[used] == label, sample_weight=costs[used])
        coefficients[used[svm.support_], label] = svm.dual_coef_[0]
        intercepts[label] = svm.intercept_[0]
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
        gram = intersection_gram(pyramid_histograms(codes, self.space), self.support)
        scores = np.einsum("is,sc->ic", gram, self.coefficients) + self.intercepts
        no_heat = np.zeros((len(gram), self.space.cells), np.float32)
        return Decisions(scores.astype(np.float32), whole_boxes(len(gram), self.space), no_heat)


@kernel
def _intersect(
    offsets: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    list_offsets: np.ndarray,
    listed_items: np.ndarray,
    listed_values: np.ndarray,
    gram: np.ndarray,
) -> None:
    for row in range(len(gram)):
        for entry in range(offsets[row], offsets[row + 1]):
            feature, value = features[entry], values[entry]
            for other in range(list_offsets[feature], list_offsets[feature + 1]):
                gram[row, listed_items[other]] += min(value, listed_values[other])
