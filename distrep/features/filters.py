"""Filters over a window of frames."""

from collections.abc import Sequence

import cv2
import numpy as np

from distrep.features.gaussian import gaussian_taps
from distrep.jit import kernel


def blur(picture: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian filter in space that repeats the edge, as `float32`. Channels come last."""
    taps = gaussian_taps(sigma)
    return cv2.sepFilter2D(picture, cv2.CV_32F, taps, taps, borderType=cv2.BORDER_REPLICATE)


def weighted_sum(frames: Sequence[np.ndarray], taps: np.ndarray) -> np.ndarray:
    """A filter in time: the sum of `float32` frames of one shape, each times its tap."""
    return _weighted_sum(tuple(frame.ravel() for frame in frames), taps).reshape(frames[0].shape)


@kernel
def _weighted_sum(frames: tuple[np.ndarray, ...], taps: np.ndarray) -> np.ndarray:
    total = np.zeros(len(frames[0]), np.float32)
    # A stretch this long stays in the first-level cache while every frame is added to it.
    stretch = 2048
    for start in range(0, len(total), stretch):
        sums = total[start : start + stretch]
        for number in range(len(frames)):
            terms, tap = frames[number][start:], taps[number]
            for i in range(len(sums)):
                sums[i] += tap * terms[i]
    return total
