"""Dense SIFT at several scales (Lowe 2004; Bosch, Zisserman and Munoz 2007).

For each bin size the picture is smoothed, and each pixel's gradient is shared between the two
nearest of 8 orientations. A triangular filter, as wide as two bins, gathers those votes around the
centres of a descriptor's 4 x 4 bins. The filter is separable, and is evaluated only on the rows and
columns where some bin has its centre, so neighbouring descriptors share all their sums.

A descriptor is scaled to unit length, clipped at 0.2, scaled to unit sum and square-rooted
(Arandjelovic and Zisserman 2012), so that Euclidean distance is the Hellinger distance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from distrep import simd
from distrep.errors import InputError
from distrep.features.described import Described
from distrep.features.gaussian import gaussian_taps
from distrep.features.tags import tagged
from distrep.jit import inlined, kernel

BINS = 4
ORIENTATIONS = 8
DIMENSIONS = BINS * BINS * ORIENTATIONS

_BINS_PER_SIGMA = 6.0
_CLIP = 0.2
_BYTE_SCALE = 512.0
# Intensity, red against green, and yellow against blue.
_OPPONENTS = np.array([[1, 1, 1], [1, -1, 0], [1, 1, -2]], np.float32) / [[3], [2], [4]]


@dataclass(frozen=True, kw_only=True)
class DenseSift:
    """SIFT descriptors on a regular grid.

    Parameters
    ----------
    step : int
        Pixels between neighbouring descriptors.
    bin_sizes : sequence of int
        One scale each: a descriptor covers four bins a side.
    min_contrast : float
        A patch whose mean gradient is below this many grey levels a pixel is flat. Normalising
        it would only amplify noise, so its descriptor is all zeros.
    colour : bool
        Describe the three opponent channels of an RGB picture (van de Sande et al. 2010).
    tagged : bool
        Append four bytes: whether the descriptor was mirrored, its scale, contrast and brightness.
    facing : bool
        Mirror each tagged descriptor whose gradients lean left.

    Examples
    --------
    >>> gray = np.random.default_rng(0).integers(0, 256, (32, 48), dtype=np.uint8)
    >>> described = DenseSift(step=8, bin_sizes=(4,))(gray)
    >>> described.values.shape, described.positions[0].tolist()
    ((15, 128), [8.0, 8.0])
    """

    step: int = 8
    bin_sizes: Sequence[int] = (4, 6, 8)
    min_contrast: float = 0.1
    colour: bool = False
    tagged: bool = False
    facing: bool = False

    def __post_init__(self) -> None:
        if self.step < 1 or min(self.bin_sizes, default=0) < 1:
            raise InputError("DenseSift needs a step and one or more bin sizes, each at least 1")
        if self.facing and not self.tagged:
            raise InputError(
                "DenseSift needs tags to say which descriptors it turned to face right"
            )

    def __call__(self, picture: np.ndarray) -> Described:
        """Describe a picture: (height, width), or (height, width, 3) with `colour`.

        Pixels are `uint8`, `uint16`, or floats that run to 1 or to 255. The values are `uint8`,
        128 a channel, scale by scale and row by row. A picture smaller than a descriptor has none.
        """
        channels = self._channels(np.asarray(picture))
        scales = [self._at_scale(channels, size) for size in self.bin_sizes]
        return Described(*map(np.concatenate, zip(*scales, strict=True)))

    def _channels(self, picture: np.ndarray) -> np.ndarray:
        if picture.ndim < 2 or picture.shape[2:] != ((3,) if self.colour else ()):
            wanted = "(height, width, 3)" if self.colour else "(height, width)"
            raise InputError(f"DenseSift needs an array of shape {wanted}, not {picture.shape}")
        levels = picture.astype(np.float32, order="C")
        if picture.dtype == np.uint16:
            levels /= 257
        elif picture.dtype.kind in "fb":
            if not np.isfinite(levels).all():
                raise InputError("the picture holds NaN or infinity")
            if levels.max(initial=0) <= 2:  # Resizing and sharpening overshoot 1.
                levels *= 255
        if self.colour:
            return np.einsum("oc,yxc->oyx", _OPPONENTS.astype(np.float32), levels, order="C")
        return levels[np.newaxis]

    def _at_scale(self, channels: np.ndarray, size: int) -> Described:
        down, across = (_Axis.of(side, size, self.step) for side in channels.shape[1:])
        positions = np.empty((len(down.centres), len(across.centres), 2), np.float32)
        positions[..., 0], positions[..., 1] = across.centres, down.centres[:, np.newaxis]
        values = np.empty((positions.size // 2, len(channels), DIMENSIONS), np.uint8)
        contrasts = np.empty((len(channels), len(values)), np.float32)
        brightness = np.empty(0)
        for number, channel in enumerate(channels if len(values) else ()):
            smooth = _smooth(channel, gaussian_taps(size / _BINS_PER_SIGMA))
            histograms = _bin_histograms(smooth, down.starts, across.starts, size)
            bins = histograms, down.bins, across.bins
            _assemble(*bins, size, self.min_contrast, values, contrasts, number)
            if self.tagged and number == 0:
                levels = smooth[1 + down.starts + size // 2][:, 1 + across.starts + size // 2]
                brightness = levels[down.bins].mean(axis=1)[:, across.bins].mean(axis=2).ravel()

        rows = values.reshape(-1, len(channels) * DIMENSIONS)
        if self.tagged:
            rows = tagged(rows, size / min(self.bin_sizes), contrasts[0], brightness, self.facing)
        return Described(rows, positions.reshape(-1, 2))


class _Axis(NamedTuple):
    """Descriptors along one axis, with equal margins at both ends.

    Attributes
    ----------
    centres : (descriptors,)
    starts : the distinct first pixels of their bins
    bins : (descriptors, BINS), which of `starts` each descriptor uses
    """

    centres: np.ndarray
    starts: np.ndarray
    bins: np.ndarray

    @staticmethod
    @lru_cache(maxsize=1024)
    def of(side: int, size: int, step: int) -> "_Axis":
        room = side - BINS * size
        corners = np.arange(room % step // 2, room + 1, step)
        firsts = corners[:, np.newaxis] + size * np.arange(BINS)
        starts = np.unique(firsts)
        return _Axis(corners + BINS * size / 2, starts, np.searchsorted(starts, firsts))


@kernel
def _smooth(picture: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Filter both axes, repeating the edge. The result has a border of one pixel for gradients."""
    height, width = picture.shape
    reach = len(taps) // 2 + 1
    smooth = np.zeros((height + 2, width + 2), np.float32)
    line = np.empty(width + 2 * reach, np.float32)
    for y in range(height + 2):
        line[:] = 0
        inside = line[reach:]
        for tap in range(len(taps)):
            _add_scaled(inside, taps[tap], picture[min(max(y + tap - reach, 0), height - 1)], width)
        line[:reach] = inside[0]
        inside[width:] = inside[width - 1]
        for tap in range(len(taps)):
            _add_scaled(smooth[y], taps[tap], line[tap:], width + 2)
    return smooth


@inlined
def _add_scaled(total: np.ndarray, weight: np.float32, term: np.ndarray, count: int) -> None:
    for i in range(count):
        total[i] += weight * term[i]


@kernel
def _bin_histograms(
    smooth: np.ndarray, rows: np.ndarray, columns: np.ndarray, size: int
) -> np.ndarray:
    """Orientation histograms of the bins that start at `rows` x `columns`."""
    height, width = smooth.shape[0] - 2, smooth.shape[1] - 2
    before = size // 2
    triangle = np.empty(size + 2 * before, np.float32)
    for tap in range(len(triangle)):
        triangle[tap] = 1 - abs(tap - before - (size - 1) / 2) / size

    histograms = np.empty((len(rows), len(columns) * ORIENTATIONS), np.float32)
    # Only the last few rows of votes are kept, so that they stay in the cache.
    recent = np.empty((len(triangle), ORIENTATIONS * width), np.float32)
    summed = np.empty(ORIENTATIONS * width, np.float32)
    by_pixel = np.zeros((width + 2 * before) * ORIENTATIONS, np.float32)
    voted = 0
    for row in range(len(rows)):
        top = rows[row] - before
        summed[:] = 0
        for y in range(max(top, 0), min(top + len(triangle), height)):
            votes = recent[y % len(recent)]
            if y >= voted:
                _vote(smooth[y], smooth[y + 1], smooth[y + 2], votes)
                voted = y + 1
            _add_scaled(summed, triangle[y - top], votes, len(summed))
        _interleave(summed, by_pixel[before * ORIENTATIONS :])
        for column in range(len(columns)):
            histogram = simd.full(ORIENTATIONS, 0)
            for tap in range(len(triangle)):
                pixel = columns[column] + tap
                histogram += triangle[tap] * simd.load(ORIENTATIONS, by_pixel, pixel * ORIENTATIONS)
            simd.store(histograms[row], column * ORIENTATIONS, histogram)
    return histograms


@kernel
def _vote(above: np.ndarray, line: np.ndarray, below: np.ndarray, votes: np.ndarray) -> None:
    """One row's gradient magnitudes, shared out between orientations: (orientations x width)."""
    width = len(line) - 2
    magnitudes = np.empty(width, np.float32)
    angles = np.empty(width, np.float32)
    for x in range(width):
        dx, dy = line[x + 2] - line[x], below[x + 1] - above[x + 1]
        magnitudes[x] = np.float32(0.5) * np.sqrt(dx * dx + dy * dy)
        angles[x] = _eighths_of_a_turn(dx, dy)
    for orientation in range(ORIENTATIONS):
        plane = votes[orientation * width :]
        for x in range(width):
            apart = abs(angles[x] - np.float32(orientation))
            apart = min(apart, np.float32(ORIENTATIONS) - apart)
            plane[x] = magnitudes[x] * max(np.float32(1) - apart, np.float32(0))


@kernel
def _eighths_of_a_turn(dx: np.float32, dy: np.float32) -> np.float32:
    """The gradient's angle in [0, 8], to a thousandth. Unlike `arctan2`, this vectorises."""
    f = np.float32
    slope = min(abs(dx), abs(dy)) / max(max(abs(dx), abs(dy)), f(1e-20))
    angle = slope * (f(1.26731) + slope * slope * (f(-0.36757) + slope * slope * f(0.10102)))
    angle = f(2) - angle if abs(dy) > abs(dx) else angle
    angle = f(4) - angle if dx < 0 else angle
    return f(8) - angle if dy < 0 else angle


@kernel
def _interleave(planes: np.ndarray, by_pixel: np.ndarray) -> None:
    width = len(planes) // ORIENTATIONS
    for x in range(width):
        for orientation in range(ORIENTATIONS):
            by_pixel[x * ORIENTATIONS + orientation] = planes[orientation * width + x]


@kernel
def _assemble(
    histograms: np.ndarray,
    row_of_bin: np.ndarray,
    column_of_bin: np.ndarray,
    size: int,
    min_contrast: float,
    values: np.ndarray,
    contrasts: np.ndarray,
    channel: int,
) -> None:
    """Join 4 x 4 histograms into each descriptor, and normalise it into bytes."""
    joined = np.empty(DIMENSIONS, np.float32)
    for row in range(len(row_of_bin)):
        for column in range(len(column_of_bin)):
            for y in range(BINS):
                line = histograms[row_of_bin[row, y]]
                for x in range(BINS):
                    at = column_of_bin[column, x] * ORIENTATIONS
                    histogram = simd.load(ORIENTATIONS, line, at)
                    simd.store(joined, (y * BINS + x) * ORIENTATIONS, histogram)
            at = row * len(column_of_bin) + column
            # The triangle's weights sum to `size` along each axis.
            contrasts[channel, at] = _total(joined) / (BINS * size) ** 2
            if contrasts[channel, at] > min_contrast:
                _normalise(joined, values[at, channel])
            else:
                values[at, channel] = 0


@inlined
def _total(joined: np.ndarray) -> np.float32:
    total = np.float32(0)
    for i in range(DIMENSIONS):
        total += joined[i]
    return total


@inlined
def _normalise(joined: np.ndarray, descriptor: np.ndarray) -> None:
    squares = np.float32(0)
    for i in range(DIMENSIONS):
        squares += joined[i] * joined[i]
    ceiling = np.float32(_CLIP) * np.sqrt(squares)
    total = np.float32(0)
    for i in range(DIMENSIONS):
        total += min(joined[i], ceiling)
    scale = np.float32(_BYTE_SCALE**2) / total
    for i in range(DIMENSIONS):
        level = np.sqrt(min(joined[i], ceiling) * scale) + np.float32(0.5)
        descriptor[i] = np.int32(min(level, np.float32(255)))
