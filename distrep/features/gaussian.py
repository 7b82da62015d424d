"""The Gaussian filter that pictures and frames are smoothed with."""

from functools import cache

import numpy as np


@cache
def gaussian_taps(sigma: float) -> np.ndarray:
    """A Gaussian filter of unit sum, cut off at three standard deviations."""
    reach = int(3 * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return (taps / taps.sum()).astype(np.float32)
