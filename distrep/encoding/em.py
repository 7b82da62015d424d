"""Maximum-likelihood mixture weights over the anchors (Bhattacharya et al. 2011, Algorithm 1).

With K the kernel values of n descriptors, EM multiplies each weight by

    g_j = mean over descriptors p of K[p, j] / (K @ w)[p].

From equal weights, one step is soft assignment. The problem is convex, and log(max g) bounds how
far the mean log-likelihood is from its optimum, so it certifies when to stop. On the way there,
SQUAREM (Varadhan and Roland 2008) extrapolates along pairs of steps.
"""

from numbers import Integral
from typing import NamedTuple

import numpy as np
from scipy import sparse

from distrep.errors import InputError
from distrep.jit import kernel

# A weight of zero never returns. So no extrapolation cuts a weight by more than this factor, and
# the weights together keep a floor of this share of the tolerance.
_DEEPEST_CUT = 0.1
_FLOOR = 1e-3
_MIN_TOLERANCE = 1e-12


class _Matrix(NamedTuple):
    """Kernel values by rows, with the anchors that occur renumbered from 0."""

    offsets: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    anchors: np.ndarray


def mixture_weights(
    kernel_values: sparse.sparray | np.ndarray, *, steps: int | None = None, tol: float = 1e-6
) -> np.ndarray:
    """The weights on the anchors under which some descriptors are most likely.

    Parameters
    ----------
    kernel_values : sparse or dense array of shape (descriptors, anchors)
        Not negative. A descriptor with no positive value is left out.
    steps : int, optional
        Take exactly this many plain EM steps from equal weights, whatever `tol` is.
    tol : float
        Otherwise stop when the mean log-likelihood is certain to be this near its maximum.

    Returns
    -------
    ndarray of shape (anchors,)
        Sums to 1, or is all zeros if every descriptor was left out.

    Examples
    --------
    The paper's toy example: two descriptors share the middle one of three anchors.

    >>> ball = np.array([[1, 1, 0], [0, 1, 1]])
    >>> mixture_weights(ball, steps=1).tolist()
    [0.25, 0.5, 0.25]
    >>> mixture_weights(ball).round(3).tolist()
    [0.0, 1.0, 0.0]
    """
    if np.ndim(kernel_values) != 2:
        raise InputError("kernel_values must have the shape (descriptors, anchors)")
    rows = sparse.csr_array(kernel_values, dtype=np.float64)
    if not 0 <= rows.data.min(initial=0) <= rows.data.max(initial=0) < np.inf:
        raise InputError("kernel_values must be finite and not negative")
    if steps is not None and not (isinstance(steps, Integral) and steps >= 0):
        raise InputError(f"steps must be a whole number, 0 or more, not {steps!r}")
    if not tol >= _MIN_TOLERANCE:
        raise InputError(f"tol must be at least {_MIN_TOLERANCE}, not {tol!r}")
    anchor_count = rows.shape[1]
    if steps == 0:
        return np.full(anchor_count, 1 / anchor_count)
    matrix = _compact(rows.indptr, rows.indices, rows.data, anchor_count)
    weights = np.zeros(anchor_count)
    weights[matrix.anchors] = _solve(matrix, steps, tol)
    return weights


def responsibilities(
    neighbours: np.ndarray, values: np.ndarray, anchor_count: int, steps: int | None, tol: float
) -> np.ndarray:
    """Each descriptor's shares in its neighbours, (descriptors, k), during the last EM step.

    Their mean over the descriptors is the weights that `mixture_weights` gives after that step.
    """
    weighted = values.copy()
    if steps != 1:
        offsets = np.arange(len(values) + 1) * values.shape[1]
        matrix = _compact(offsets, neighbours.ravel(), values.ravel(), anchor_count)
        weights = _solve(matrix, steps and steps - 1, tol)
        weighted[values > 0] *= weights[matrix.columns]
    _normalise_rows(weighted)
    return weighted


def _solve(matrix: _Matrix, steps: int | None, tol: float) -> np.ndarray:
    weights = np.ones(len(matrix.anchors)) / max(len(matrix.anchors), 1)
    if not len(weights):
        return weights
    if steps is None:
        return _maximise(matrix, weights, tol)
    for _ in range(steps):
        weights *= _multipliers(matrix, weights)
    return weights


@kernel
def _compact(
    offsets: np.ndarray, indices: np.ndarray, data: np.ndarray, anchor_count: int
) -> _Matrix:
    """Drop zeros and empty rows, and scale each row's largest value to 1, which EM ignores."""
    column_of = np.full(anchor_count, -1, np.int32)
    anchors = np.empty(min(anchor_count, len(data)), np.int32)
    starts = np.zeros(len(offsets), np.uint64)
    columns, values = np.empty(len(data), np.uint32), np.empty(len(data))
    rows = used = end = 0
    for row in range(len(offsets) - 1):
        largest = 0.0
        for entry in range(offsets[row], offsets[row + 1]):
            largest = max(largest, data[entry])
        for entry in range(offsets[row], offsets[row + 1]):
            if data[entry] > 0:
                anchor = indices[entry]
                if column_of[anchor] < 0:
                    column_of[anchor], anchors[used] = used, anchor
                    used += 1
                columns[end], values[end] = column_of[anchor], data[entry] / largest
                end += 1
        if largest > 0:
            rows += 1
            starts[rows] = end
    return _Matrix(starts[: rows + 1], columns[:end], values[:end], anchors[:used])


@kernel
def _multipliers(
    matrix: _Matrix, weights: np.ndarray, densities: np.ndarray | None = None
) -> np.ndarray:
    """g, in one pass over the matrix. `densities`, if given, receives K @ w."""
    rows = len(matrix.offsets) - 1
    multipliers = np.zeros(len(weights))
    for row in range(rows):
        density = 0.0
        for entry in range(matrix.offsets[row], matrix.offsets[row + 1]):
            density += matrix.values[entry] * weights[matrix.columns[entry]]
        share = 1 / (rows * density)
        for entry in range(matrix.offsets[row], matrix.offsets[row + 1]):
            multipliers[matrix.columns[entry]] += matrix.values[entry] * share
        if densities is not None:
            densities[row] = density
    return multipliers


@kernel
def _maximise(matrix: _Matrix, weights: np.ndarray, tol: float) -> np.ndarray:
    floor = _FLOOR * tol / len(weights)
    densities, trial_densities = np.empty((2, len(matrix.offsets) - 1))
    longest = 4.0
    while True:
        multipliers = _multipliers(matrix, weights, densities)
        if np.log(multipliers.max()) <= tol:
            return weights
        once = weights * multipliers
        twice = once * _multipliers(matrix, once, densities)
        trial, length = _extrapolate(weights, once, twice, longest, floor)
        multipliers = _multipliers(matrix, trial, trial_densities)
        if _log_ratio(trial_densities, densities) >= 0:
            weights = trial * multipliers
            longest *= 4 if length == longest else 1
        else:
            weights, longest = twice, max(length / 4, 1.0)
        for column in range(len(weights)):
            weights[column] = max(weights[column], floor)
        weights /= weights.sum()


@kernel
def _extrapolate(
    start: np.ndarray, once: np.ndarray, twice: np.ndarray, longest: float, floor: float
) -> tuple[np.ndarray, float]:
    """SQUAREM's point, and the length of its step. A length of 1 gives `twice`."""
    speed = bend = 0.0
    for j in range(len(start)):
        speed += (once[j] - start[j]) ** 2 / start[j]
        bend += (twice[j] - 2 * once[j] + start[j]) ** 2 / start[j]
    length = min(max(np.sqrt(speed / bend), 1.0), longest) if bend > 0 else longest
    trial = np.empty_like(start)
    for j in range(len(start)):
        curve = 2 * (once[j] - start[j]) + length * (twice[j] - 2 * once[j] + start[j])
        trial[j] = max(start[j] + length * curve, _DEEPEST_CUT * twice[j], floor)
    return trial / trial.sum(), length


@kernel
def _log_ratio(new: np.ndarray, old: np.ndarray) -> float:
    """The gain in log-likelihood. Summing ratios keeps it exact near the optimum."""
    gain = 0.0
    for row in range(len(new)):
        gain += np.log(new[row] / old[row])
    return gain


@kernel
def _normalise_rows(values: np.ndarray) -> None:
    for row in range(len(values)):
        total = 0.0
        for rank in range(values.shape[1]):
            total += values[row, rank]
        if total > 0:
            for rank in range(values.shape[1]):
                values[row, rank] /= total
