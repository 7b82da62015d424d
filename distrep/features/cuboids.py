"""Cuboids around periodic motion, described by their gradients (Dollar et al. 2005).

Frames are smoothed in space, then filtered in time by a pair of Gabor filters a quarter of a period
apart. The sum of their squares responds to any brief or repeated change of brightness. Around each
of its local maxima, the gradients in x, y and time are read on a grid that spans three standard
deviations each way. They are joined and scaled to unit length; PCA is left to the caller.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from distrep.features.filters import blur, weighted_sum
from distrep.features.peaks import local_maxima
from distrep.features.stream import Points, Stage, VideoDescriptor
from distrep.jit import kernel

SIDE = 7  # Samples in x and in y, one `sigma` apart: closer ones would add nothing after the blur.
LENGTH = 5  # Samples in time.
DIMENSIONS = LENGTH * SIDE * SIDE * 3


class _Filtered(NamedTuple):
    smooth: np.ndarray
    response: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Cuboids(VideoDescriptor):
    """Dollar's detector with normalised gradients: 735 `float32` values a descriptor.

    Parameters
    ----------
    rate, strongest
        As in `VideoDescriptor`. A descriptor's strength is the detector's response.
    sigma : int
        The scale in space, in pixels.
    tau : float
        The scale in time, in frames. The Gabor filters' period is four times as long.
    min_change : float
        A weaker response than that to a flicker of this amplitude, in grey levels, is noise.
    """

    strongest: int | None = 200
    sigma: int = 2
    tau: float = 2.0
    min_change: float = 4.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.sigma >= 1 and self.sigma % 1 == 0, "a whole `sigma` of 1 or more")
        self._require(self.tau >= 1, "a `tau` of 1 or more")
        self._require(self.min_change > 0, "a positive `min_change`")

    def no_values(self) -> np.ndarray:
        return np.empty((0, DIMENSIONS), np.float32)

    def chains(self) -> list[list[Stage]]:
        filters = gabor_pair(self.tau)
        reach, extent = filters.shape[1] // 2, LENGTH // 2 * self._stride + 1
        return [
            [
                Stage(lambda _, frames: blur(frames[0], self.sigma)),
                Stage(partial(_respond, filters), reach, reach),
                Stage(self._describe, extent, extent),
            ]
        ]

    @property
    def _stride(self) -> int:
        return round(1.5 * self.tau)

    def _describe(self, tick: int, window: Sequence[_Filtered]) -> Points:
        middle = len(window) // 2
        earlier, response, later = (frame.response for frame in window[middle - 1 : middle + 2])
        peaks = local_maxima(earlier, response, later, self.min_change**2)
        smooth = tuple(frame.smooth for frame in window)
        values = _gradients(smooth, peaks, int(self.sigma), self._stride)
        return self._points(tick, values, peaks[:, ::-1] + 0.5, response[*peaks.T])


def gabor_pair(tau: float) -> np.ndarray:
    """The even and odd filters, (2, taps): blind to a steady level, and of unit gain."""
    times = np.arange(-round(2 * tau), round(2 * tau) + 1)
    envelope = np.exp(-((times / tau) ** 2))
    waves = np.array([wave(np.pi * times / (2 * tau)) for wave in (np.cos, np.sin)])
    filters = envelope * (waves - np.average(waves, axis=1, weights=envelope, keepdims=True))
    return (filters / (filters * waves).sum(axis=1, keepdims=True)).astype(np.float32)


def _respond(filters: np.ndarray, _: int, smooth: Sequence[np.ndarray]) -> _Filtered:
    even, odd = (weighted_sum(smooth, taps) for taps in filters)
    return _Filtered(smooth[len(smooth) // 2], even * even + odd * odd)


@kernel
def _gradients(
    smooth: tuple[np.ndarray, ...], peaks: np.ndarray, spacing: int, stride: int
) -> np.ndarray:
    """Central differences on each peak's grid. Samples off the frame move to just inside it."""
    height, width = smooth[0].shape
    values = np.empty((len(peaks), DIMENSIONS), np.float32)
    for step in range(LENGTH):
        time = 1 + step * stride
        earlier, frame, later = smooth[time - 1], smooth[time], smooth[time + 1]
        for peak in range(len(peaks)):
            at = step * SIDE * SIDE * 3
            for down in range(-(SIDE // 2), SIDE // 2 + 1):
                y = min(max(peaks[peak, 0] + down * spacing, 1), height - 2)
                for across in range(-(SIDE // 2), SIDE // 2 + 1):
                    x = min(max(peaks[peak, 1] + across * spacing, 1), width - 2)
                    values[peak, at] = frame[y, x + 1] - frame[y, x - 1]
                    values[peak, at + 1] = frame[y + 1, x] - frame[y - 1, x]
                    values[peak, at + 2] = later[y, x] - earlier[y, x]
                    at += 3
    for peak in range(len(peaks)):
        squares = np.float32(1e-12)
        for i in range(DIMENSIONS):
            squares += values[peak, i] * values[peak, i]
        for i in range(DIMENSIONS):
            values[peak, i] /= np.sqrt(squares)
    return values
