"""Space-time Harris corners with HOG and HOF (Laptev 2005; Laptev et al. 2008).

The products of a video's gradients in x, y and time, averaged over a neighbourhood, form a 3 x 3
matrix M. det M - k trace(M)^3 is large where a corner changes its motion. Its local maxima are
described by 3 x 3 x 2 cells, each with a histogram of 4 gradient orientations and one of 4 flow
directions and "still". The flow is Lucas and Kanade's, which M already holds.

Each scale works on frames shrunk by its sigma, where the filters are short and the pixels few.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from distrep.features.filters import blur, weighted_sum
from distrep.features.gaussian import gaussian_taps
from distrep.features.peaks import local_maxima
from distrep.features.stream import Points, Stage, VideoDescriptor
from distrep.jit import kernel

CELL = 6  # Pixels of the shrunk frame: a descriptor is 18 sigmas wide.
CELLS = 3 * 3 * 2
DIRECTIONS = 4
K = 0.0005
INTEGRATION = 2**0.5  # M is averaged at this many times the scale of the gradients.
STILL_SPEED = 0.1  # Sigmas a frame.
DAMPING = 0.1  # Keeps the flow small where there is no texture to show it.


class _Moments(NamedTuple):
    """The gradients' products xx, yy, tt, xy, xt and yt: (6, height, width), and their votes."""

    products: np.ndarray
    orientations: np.ndarray
    magnitudes: np.ndarray


class _Measured(NamedTuple):
    response: np.ndarray
    orientations: np.ndarray
    magnitudes: np.ndarray
    directions: np.ndarray


@dataclass(frozen=True, kw_only=True)
class HarrisPoints(VideoDescriptor):
    """Laptev's detector: 72 `uint8` values of HOG, then 90 of HOF, each part of length 255.

    Parameters
    ----------
    rate, strongest
        As in `VideoDescriptor`. A descriptor's strength is the detector's response.
    sigmas : sequence of int
        The scales in space, in pixels.
    tau : float
        The scale in time, in frames. A descriptor lasts about 8 times as long.
    threshold : float
        The least response, with gradients in grey levels a sigma and a frame.
    still_bin : bool
        Count still pixels in HOF. Without them a descriptor has 144 values, not 162.
    """

    sigmas: Sequence[int] = (2, 4)
    tau: float = 2**0.5
    threshold: float = 10.0
    still_bin: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        whole = all(sigma >= 1 and sigma % 1 == 0 for sigma in self.sigmas)
        self._require(whole and len(self.sigmas) > 0, "whole `sigmas` of 1 or more")
        self._require(self.tau >= 0.5, "a `tau` of 0.5 or more")
        self._require(self.threshold > 0, "a positive `threshold`")

    def no_values(self) -> np.ndarray:
        return np.empty((0, CELLS * (2 * DIRECTIONS + self.still_bin)), np.uint8)

    def chains(self) -> list[list[Stage]]:
        local, wide = gaussian_taps(self.tau), gaussian_taps(INTEGRATION * self.tau)
        half = round(4 * self.tau)
        return [
            [
                Stage(partial(_shrink, int(sigma))),
                Stage(partial(_smooth, local), len(local) // 2, len(local) // 2),
                Stage(_moments, 1, 1),
                Stage(partial(_measure, wide), len(wide) // 2, len(wide) // 2),
                Stage(partial(self._describe, sigma), half, half - 1),
            ]
            for sigma in self.sigmas
        ]

    def _describe(self, sigma: int, tick: int, window: Sequence[_Measured]) -> Points | None:
        responses, orientations, magnitudes, directions = zip(*window, strict=True)
        middle = len(window) // 2
        earlier, response, later = responses[middle - 1 : middle + 2]
        peaks = local_maxima(earlier, response, later, self.threshold)
        if not len(peaks):
            return None
        hog, hof = _histograms(orientations, magnitudes, directions, peaks)
        parts = [hog, hof[:, :, : DIRECTIONS + self.still_bin]]
        values = np.hstack([_unit_bytes(part.reshape(len(peaks), -1)) for part in parts])
        return self._points(tick, values, sigma * (peaks[:, ::-1] + 0.5), response[*peaks.T])


def _shrink(sigma: int, _: int, frames: Sequence[np.ndarray]) -> np.ndarray:
    height, width = (max(side // sigma, 1) for side in frames[0].shape)
    whole = frames[0][: height * sigma, : width * sigma]
    return blur(cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA), 1.0)


def _smooth(taps: np.ndarray, _: int, frames: Sequence[np.ndarray]) -> np.ndarray:
    return weighted_sum(frames, taps)


def _moments(_: int, frames: Sequence[np.ndarray]) -> _Moments:
    earlier, frame, later = frames
    bordered = cv2.copyMakeBorder(frame, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    return _Moments(*_multiply_gradients(earlier, bordered, later))


def _measure(taps: np.ndarray, _: int, window: Sequence[_Moments]) -> _Measured:
    in_time = weighted_sum([frame.products for frame in window], taps)
    response, directions = _solve(*(blur(product, INTEGRATION) for product in in_time))
    middle = window[len(window) // 2]
    return _Measured(response, middle.orientations, middle.magnitudes, directions)


def _unit_bytes(rows: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.rint(255 * rows / np.maximum(lengths, 1e-12)).astype(np.uint8)


@kernel
def _direction(x: np.float32, y: np.float32) -> int:
    """0 to 3 for the nearest of right, down, left and up."""
    if abs(x) >= abs(y):
        return 2 if x < 0 else 0
    return 3 if y < 0 else 1


@kernel
def _multiply_gradients(
    earlier: np.ndarray, bordered: np.ndarray, later: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    height, width = earlier.shape
    products = np.empty((6, height, width), np.float32)
    orientations = np.empty((height, width), np.uint8)
    magnitudes = np.empty((height, width), np.float32)
    dx, dy, dt = np.empty(width, np.float32), np.empty(width, np.float32), earlier[0].copy()
    half = np.float32(0.5)
    for y in range(height):
        # Loops with few outputs each are the ones that the compiler vectorises.
        for x in range(width):
            dx[x] = half * (bordered[y + 1, x + 2] - bordered[y + 1, x])
            dy[x] = half * (bordered[y + 2, x + 1] - bordered[y, x + 1])
        for x in range(width):
            dt[x] = half * (later[y, x] - earlier[y, x])
        for x in range(width):
            orientations[y, x] = _direction(dx[x], dy[x])
            magnitudes[y, x] = np.sqrt(dx[x] * dx[x] + dy[x] * dy[x])
        for plane, (a, b) in enumerate(
            ((dx, dx), (dy, dy), (dt, dt), (dx, dy), (dx, dt), (dy, dt))
        ):
            for x in range(width):
                products[plane, y, x] = a[x] * b[x]
    return products, orientations, magnitudes


@kernel
def _solve(*moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's response, and its flow's direction, which is `DIRECTIONS` if it is still."""
    height, width = moments[0].shape
    response = np.empty((height, width), np.float32)
    directions = np.empty((height, width), np.uint8)
    for y in range(height):
        for x in range(width):
            xx, yy, tt = moments[0][y, x], moments[1][y, x], moments[2][y, x]
            xy, xt, yt = moments[3][y, x], moments[4][y, x], moments[5][y, x]
            trace = xx + yy + tt
            volume = tt * (xx * yy - xy * xy) + xt * (xy * yt - yy * xt) + yt * (xy * xt - xx * yt)
            response[y, x] = volume - np.float32(K) * trace * trace * trace
            xx, yy = xx + np.float32(DAMPING), yy + np.float32(DAMPING)
            # The flow is (u, v) divided by the determinant of M's spatial part.
            u, v = xy * yt - yy * xt, xy * xt - xx * yt
            least = np.float32(STILL_SPEED) * (xx * yy - xy * xy)
            directions[y, x] = _direction(u, v) if u * u + v * v > least * least else DIRECTIONS
    return response, directions


@kernel
def _histograms(
    orientations: tuple[np.ndarray, ...],
    magnitudes: tuple[np.ndarray, ...],
    directions: tuple[np.ndarray, ...],
    peaks: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """HOG and HOF, (peaks, cells, bins), with cells in order of time, row and column."""
    height, width = magnitudes[0].shape
    hog = np.zeros((len(peaks), CELLS, DIRECTIONS), np.float32)
    hof = np.zeros((len(peaks), CELLS, DIRECTIONS + 1), np.float32)
    for time in range(len(magnitudes)):
        orientation, magnitude, direction = orientations[time], magnitudes[time], directions[time]
        phase = 2 * time // len(magnitudes)
        for peak in range(len(peaks)):
            top, left = peaks[peak, 0] - 3 * CELL // 2, peaks[peak, 1] - 3 * CELL // 2
            for x in range(max(left, 0), min(left + 3 * CELL, width)):
                for y in range(max(top, 0), min(top + 3 * CELL, height)):
                    cell = np.uintp(9 * phase + 3 * ((y - top) // CELL) + (x - left) // CELL)
                    row, column = np.uintp(y), np.uintp(x)
                    hog[peak, cell, orientation[row, column]] += magnitude[row, column]
                    hof[peak, cell, direction[row, column]] += np.float32(1)
    return hog, hof
