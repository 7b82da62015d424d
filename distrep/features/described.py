"""What every descriptor class returns."""

from typing import NamedTuple

import numpy as np


class Described(NamedTuple):
    """One item's local descriptors.

    Attributes
    ----------
    values : ndarray of shape (descriptors, dimensions)
        `uint8` wherever it can be, otherwise `float32`.
    positions : float32 ndarray of shape (descriptors, axes)
        Each descriptor's centre: x and y in pixels, then time in seconds for video. Pixel i spans
        i to i + 1. Descriptors without a place have no axes.
    """

    values: np.ndarray
    positions: np.ndarray
