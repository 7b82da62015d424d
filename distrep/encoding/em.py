"""Maximum-likelihood mixture weights over the anchors (Bhattacharya et al. 2011, Algorithm 1).

With K the kernel values of n descriptors, EM multiplies each weight by

    g_j = mean over descriptors p of K[p, j] / (K @ w)[p].

From equal weights, one step is soft assignment. The problem is convex, and log(max g) bounds how
far the mean log-likelihood is from its optimum, so it certifies when to stop.

EM only ever shrinks a weight towards zero, and at the optimum most are zero. So the way there is
coordinate ascent, which sets a weight to zero exactly, and then leaves it out until g > 1 again.
"""

from numbers import Integral
from typing import NamedTuple

import numpy as np
from scipy import sparse

from distrep.errors import InputError
from distrep.jit import inlined, kernel

# Between checks of the certificate, sweeps over the live weights cut its excess by this factor.
_SWEEP_PROGRESS = 0.1
_MAX_SWEEPS = 64
_STEPS_BEFORE_ASCENT = 3
# Near the optimum, steps this much too long converge several times sooner.
_OVERSHOOT = 1.5
# A value this far below its row's largest changes no sum, and its square would underflow.
_NEGLIGIBLE = 1e-100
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
    least, most = rows.data.min(initial=1), rows.data.max(initial=1)
    if not 0 <= least <= most < np.inf:
        raise InputError("kernel_values must be finite and not negative")
    if steps is not None and not (isinstance(steps, Integral) and steps >= 0):
        raise InputError(f"steps must be a whole number, 0 or more, not {steps!r}")
    if not tol >= _MIN_TOLERANCE:
        raise InputError(f"tol must be at least {_MIN_TOLERANCE}, not {tol!r}")
    anchor_count, columns = rows.shape[1], rows.indices
    # SciPy takes any index, such as the -1 that pads a search, and kernels would follow it.
    outside = columns.min(initial=0) < 0 or columns.max(initial=0) >= anchor_count
    if outside and rows.data[(columns < 0) | (columns >= anchor_count)].any():
        raise InputError(f"kernel_values has entries outside its {anchor_count:,} columns")
    if steps == 0:
        return np.full(anchor_count, 1 / anchor_count)
    if steps and least > _NEGLIGIBLE * most and _is_compact(rows):
        entries = rows.indptr.astype(np.uint64), columns.astype(np.uint32), rows.data
        return _solve(_Matrix(*entries, np.arange(anchor_count, dtype=np.uint32)), steps, tol)
    matrix = _compact(rows.indptr, columns, rows.data, anchor_count)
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
        counted = values > _NEGLIGIBLE * values.max(axis=1, keepdims=True)
        weighted[counted] *= weights[matrix.columns]
    _normalise_rows(weighted)
    return weighted


def _is_compact(rows: sparse.csr_array) -> bool:
    """Whether a few steps would be over before `_compact` had paid for itself."""
    return rows.shape[1] <= rows.nnz and bool(np.diff(rows.indptr).all())


def _solve(matrix: _Matrix, steps: int | None, tol: float) -> np.ndarray:
    weights = np.ones(len(matrix.anchors)) / max(len(matrix.anchors), 1)
    if not len(weights):
        return weights
    densities = np.empty(len(matrix.offsets) - 1)
    for _ in range(_STEPS_BEFORE_ASCENT if steps is None else steps):
        weights *= _multipliers(matrix, weights, densities)
    return _maximise(matrix, weights, tol) if steps is None else weights


@kernel
def _compact(
    offsets: np.ndarray, indices: np.ndarray, data: np.ndarray, anchor_count: int
) -> _Matrix:
    """Drop zeros and empty rows, and scale each row's largest value to 1, which EM ignores."""
    column_of = np.full(anchor_count, anchor_count, np.uint32)
    anchors = np.empty(min(anchor_count, len(data)) + 1, np.uint32)
    starts = np.zeros(len(offsets), np.uint64)
    columns, values = np.empty(len(data), np.uint32), np.empty(len(data))
    rows, used, end = 0, np.uint64(0), np.uint64(0)
    for row in range(len(offsets) - 1):
        largest = 0.0
        entries = range(np.uint64(offsets[row]), np.uint64(offsets[row + 1]))
        for entry in entries:
            largest = max(largest, data[entry])
        for entry in entries:
            if data[entry] > _NEGLIGIBLE * largest:
                # Whether an anchor is new is too hard to foresee for a branch.
                anchor = np.uint32(indices[entry])
                column = min(column_of[anchor], used)
                column_of[anchor], anchors[used] = column, anchor
                used += np.uint32(column == used)
                columns[end], values[end] = column, data[entry] / largest
                end += np.uint64(1)
        if largest > 0:
            rows += 1
            starts[rows] = end
    return _Matrix(starts[: rows + 1], columns[:end], values[:end], anchors[:used])


@kernel
def _multipliers(matrix: _Matrix, weights: np.ndarray, densities: np.ndarray) -> np.ndarray:
    """g. `densities` receives K @ w."""
    multipliers = np.zeros(len(weights))
    for row in range(len(densities)):
        density = 0.0
        for entry in range(matrix.offsets[row], matrix.offsets[row + 1]):
            density += matrix.values[entry] * weights[matrix.columns[entry]]
        densities[row] = density
    for row in range(len(densities)):
        share = 1 / (len(densities) * densities[row])
        for entry in range(matrix.offsets[row], matrix.offsets[row + 1]):
            multipliers[matrix.columns[entry]] += matrix.values[entry] * share
    return multipliers


@kernel
def _maximise(matrix: _Matrix, weights: np.ndarray, tol: float) -> np.ndarray:
    by_anchor = _transposed(matrix)
    densities = np.empty(len(matrix.offsets) - 1)
    sweeps = 1
    while True:
        weights /= weights.sum()
        multipliers = _multipliers(matrix, weights, densities)
        excess = np.log(multipliers.max())
        if excess <= tol:
            return weights
        active = np.flatnonzero((weights > 0) | (multipliers > 1))
        for _ in range(sweeps):
            worst = 0.0
            for anchor in active:
                worst = max(worst, _move_weight(by_anchor, int(anchor), weights, densities))
            if worst <= max(_SWEEP_PROGRESS * excess, tol / 2):
                break
        sweeps = min(2 * sweeps, _MAX_SWEEPS)


@inlined
def _move_weight(
    by_anchor: _Matrix, anchor: int, weights: np.ndarray, densities: np.ndarray
) -> float:
    """One step that is sure to raise mean(log(K @ w)) - sum(w). Returns g - 1 as it was."""
    entries = range(by_anchor.offsets[anchor], by_anchor.offsets[anchor + 1])
    multiplier = curvature = steepest = 0.0
    for entry in entries:
        ratio = by_anchor.values[entry] / densities[by_anchor.columns[entry]]
        multiplier += ratio
        curvature += ratio * ratio
        steepest = max(steepest, ratio)
    newton = (multiplier - len(densities)) / curvature
    multiplier /= len(densities)
    # Newton's step falls short going up, and would overshoot going down.
    step = newton * multiplier if newton > 0 else newton / (1 - newton * steepest)
    step = max(_OVERSHOOT * step if abs(step) * steepest < 0.1 else step, -weights[anchor])
    if step:
        weights[anchor] += step
        for entry in entries:
            densities[by_anchor.columns[entry]] += step * by_anchor.values[entry]
    return multiplier - 1


@kernel
def _transposed(matrix: _Matrix) -> _Matrix:
    ends = np.zeros(len(matrix.anchors) + 2, np.uint64)
    for column in matrix.columns:
        ends[column + 2] += np.uint64(1)
    ends = np.cumsum(ends)
    rows, values = np.empty_like(matrix.columns), np.empty_like(matrix.values)
    for row in range(len(matrix.offsets) - 1):
        for entry in range(matrix.offsets[row], matrix.offsets[row + 1]):
            at = ends[matrix.columns[entry] + 1]
            rows[at], values[at] = row, matrix.values[entry]
            ends[matrix.columns[entry] + 1] += np.uint64(1)
    return _Matrix(ends[:-1], rows, values, matrix.anchors)


@kernel
def _normalise_rows(values: np.ndarray) -> None:
    for row in range(len(values)):
        total = 0.0
        for rank in range(values.shape[1]):
            total += values[row, rank]
        if total > 0:
            for rank in range(values.shape[1]):
                values[row, rank] /= total
