"""Checks of what callers pass to the index and to k-means."""

import math
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from distrep.errors import InputError

_LARGEST = 1e150  # squares must stay finite in float64


def checked_vectors(values: ArrayLike, name: str, width: int | None = None) -> np.ndarray:
    """`values` as a matrix of finite real numbers, not copied if it is one already."""
    try:
        vectors = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} must have rows of one length") from error
    if vectors.dtype.kind not in "buif":
        raise InputError(f"{name} must be a dense array of real numbers, not of {vectors.dtype}")
    if vectors.ndim != 2 or vectors.shape[1] == 0:
        raise InputError(f"{name} must have the shape (rows, dimensions), not {vectors.shape}")
    if width is not None and vectors.shape[1] != width:
        raise InputError(f"{name}: {vectors.shape[1]} dimensions, but the anchors have {width}")
    if vectors.dtype.kind == "f" and vectors.size:
        largest = float(np.maximum(vectors.max(), -vectors.min()))
        if not largest <= _LARGEST:
            raise InputError(f"{name} must not hold NaN, infinity or values beyond {_LARGEST:g}")
    return vectors


def native(vectors: np.ndarray) -> np.ndarray:
    """The vectors as kernels take them: contiguous uint8, float32 or float64.

    The view is read-only, because numba would compile again for an array that is not.
    """
    dtype = vectors.dtype if vectors.dtype in (np.uint8, np.float32) else np.float64
    view = np.require(vectors, dtype, ["C", "A"]).view()
    view.flags.writeable = False
    return view


def checked_indices(
    values: np.ndarray, name: str, bound: int, count: int | None = None
) -> np.ndarray:
    """A copy of stored numbers that kernels will index with, unchecked: all in 0 .. bound - 1."""
    shaped = values.ndim == 1 and values.dtype.kind in "iu" and count in (None, len(values))
    if not shaped or (values < 0).any() or (values >= bound).any():
        raise InputError(f"these arrays are not an index: the {name} do not fit the rest")
    return values.astype(values.dtype.newbyteorder("="))


def checked_count(count: object, name: str, least: int = 1) -> int:
    """A whole number, `least` or more."""
    if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {count!r}")
    return int(count)


def squared_limit(radius: object) -> float:
    """The greatest float whose root is <= radius, so that a reported distance finds itself."""
    if not isinstance(radius, Real) or not float(radius) >= 0:
        raise InputError(f"radius must be a number, 0 or more, not {radius!r}")
    reach = float(radius)
    limit = reach * reach
    while math.sqrt(limit) > reach:
        limit = math.nextafter(limit, 0)
    while limit < math.inf and math.sqrt(math.nextafter(limit, math.inf)) <= reach:
        limit = math.nextafter(limit, math.inf)
    return limit
