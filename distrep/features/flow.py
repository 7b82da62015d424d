"""Dense histograms of gradients, optical flow and motion boundaries (Wang et al. 2013).

Each pixel that moved casts four votes, each shared between the two nearest of 8 orientations: for
its gradient (HOG), its flow (HOF), and the gradients of the flow's two components (MBH). Votes are
summed in tiles of 4 x 4 pixels, and only the tiles that moved are stored.

A descriptor joins the tiles of 2 x 2 cells in space and 3 in time. It is made only where its centre
moves, and where the motion lasts, which the flicker of a keyframe does not. Each of its four parts
is scaled to unit sum and square-rooted, so that Euclidean distance is the Hellinger distance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from distrep.features.motion import BLOCK, Frame, Patch, in_blocks, moving_patches
from distrep.features.stream import Points, Stage, VideoDescriptor
from distrep.jit import kernel

TILE = 4
ORIENTATIONS = 8
PARTS = 4  # HOG, HOF, MBH of x, MBH of y
PHASES = 3  # cells in time
LAYOUT = (2, 2, PHASES, PARTS, ORIENTATIONS)
DIMENSIONS = 2 * 2 * PHASES * PARTS * ORIENTATIONS
BYTE_SCALE = 400.0

_BINS = PARTS * ORIENTATIONS
_HOF = slice(ORIENTATIONS, 2 * ORIENTATIONS)


class _Tiles(NamedTuple):
    """One tick's tiles that moved: flat indices into a grid of `shape`, and their votes."""

    shape: tuple[int, int]
    indices: np.ndarray
    histograms: np.ndarray


@dataclass(frozen=True, kw_only=True)
class FlowHistograms(VideoDescriptor):
    """HOG, HOF and MBH wherever something moves: 384 `uint8` values a descriptor.

    Parameters
    ----------
    rate, strongest
        As in `VideoDescriptor`. A descriptor's strength is the speed at its centre.
    cell_sizes : sequence of int
        One scale each, in pixels: a multiple of 4. A descriptor covers two cells a side.
    cell_frames : int
        A descriptor lasts three cells of this many frames, and a set is made once a cell.
    max_per_set : int
        A larger set is thinned by a seeded draw, which bounds the cost of a second of video.
    min_change : float
        A block whose pixels change by fewer grey levels than this, on average, is idle. Noise
        over most of the frame raises it.
    min_speed : float
        Pixels a second, below which a descriptor's centre counts as still.
    steady : bool
        Remove the camera's motion.
    mirror : bool
        Reflect each descriptor that moves leftwards, so that an action looks the same both ways.
        Turn it off where left and right tell classes apart.

    Examples
    --------
    >>> frames = np.zeros((12, 64, 96), np.uint8)
    >>> for tick, frame in enumerate(frames):
    ...     frame[24:40, 3 * tick : 3 * tick + 16] = 255
    >>> described = FlowHistograms()(frames)
    >>> described.values.shape[1], described.positions.shape[1]
    (384, 3)
    """

    rate: float = 12.5
    cell_sizes: Sequence[int] = (8, 16, 24)
    cell_frames: int = 2
    max_per_set: int = 256
    min_change: float = 4.0
    min_speed: float = 2.0
    steady: bool = True
    mirror: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_tiles = all(size > 0 and size % TILE == 0 for size in self.cell_sizes)
        self._require(whole_tiles and len(self.cell_sizes) > 0, "cell sizes of 4, 8, 12 and so on")
        self._require(self.cell_frames > 0, "`cell_frames` of 1 or more")
        self._require(self.max_per_set > 0, "`max_per_set` of 1 or more")
        self._require(min(self.min_change, self.min_speed) > 0, "positive thresholds")

    def no_values(self) -> np.ndarray:
        return np.empty((0, DIMENSIONS), np.uint8)

    def chains(self) -> list[list[Stage]]:
        length = PHASES * self.cell_frames
        before = (length - 1) // 2
        return [
            [
                Stage(lambda _, frames: in_blocks(frames[0])),
                Stage(self._tiles, before=1),
                Stage(self._describe, before=before, after=length - 1 - before),
            ]
        ]

    def _tiles(self, _: int, frames: Sequence[Frame]) -> _Tiles:
        rows, columns = (side // TILE for side in frames[0].full.shape)
        indices, histograms = [np.empty(0, np.intp)], [np.empty((0, _BINS), np.float32)]
        for patch in moving_patches(*frames, min_change=self.min_change, steady=self.steady):
            tiles = np.argwhere(patch.changed.repeat(BLOCK // TILE, 0).repeat(BLOCK // TILE, 1))
            ys, xs = tiles.T
            indices.append((ys + patch.top // TILE) * columns + xs + patch.left // TILE)
            histograms.append(_tile_histograms(patch, np.ascontiguousarray(tiles)))
        return _Tiles((rows, columns), np.concatenate(indices), np.concatenate(histograms))

    def _describe(self, tick: int, window: Sequence[_Tiles]) -> Points | None:
        if tick % self.cell_frames or not any(len(tiles.indices) for tiles in window):
            return None
        slots, table = _tabulate(window, self.cell_frames)
        corners, speeds = self._moving_corners(slots, table)
        centres, sizes, strengths = self._sample(corners, speeds, tick)
        values = _assemble(slots, table, centres, sizes // TILE)
        if self.mirror:
            leftwards = values.astype(np.float32) ** 2 @ _RIGHTWARDS < 0
            values[leftwards] = values[leftwards][:, MIRRORED]
        return self._points(tick, values, TILE * centres[:, ::-1], strengths)

    def _moving_corners(self, slots: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, ...]:
        """The corners whose four tiles move in the middle phase and another, and their speeds."""
        votes = table[:, :, _HOF].sum(axis=2)
        tiles = np.column_stack(np.divmod(np.flatnonzero(slots != 0), slots.shape[1]))
        ys, xs = tiles[tiles.min(axis=1) > 0].T
        around = sum(votes[slots[ys - up, xs - back]] for up in (0, 1) for back in (0, 1))
        before, during, after = np.transpose(around) * self.rate / self.cell_frames / BLOCK**2
        speeds = np.minimum(during, np.maximum(before, after))
        moving = speeds >= self.min_speed
        return np.column_stack([ys, xs])[moving], speeds[moving]

    def _sample(self, corners: np.ndarray, speeds: np.ndarray, tick: int) -> tuple[np.ndarray, ...]:
        """Every corner at every scale, or a draw of `max_per_set`, seeded by the tick."""
        chosen = np.arange(len(corners) * len(self.cell_sizes))
        if len(chosen) > self.max_per_set:
            draw = np.random.default_rng(tick).choice(chosen, self.max_per_set, replace=False)
            chosen = np.sort(draw)
        corner, scale = np.divmod(chosen, len(self.cell_sizes))
        return corners[corner], np.array(self.cell_sizes)[scale], speeds[corner]


def _mirrored_order() -> np.ndarray:
    """The order of a descriptor's values in the mirror image of its video."""
    order = np.arange(DIMENSIONS).reshape(LAYOUT)[:, ::-1].copy()
    turn = np.arange(ORIENTATIONS)
    # Reflection negates x. It also negates the flow's x, which turns that part by half a circle.
    for part, axis in enumerate([4, 4, 0, 4]):
        order[..., part, :] = order[..., part, (axis - turn) % ORIENTATIONS]
    return order.ravel()


def _rightward_weights() -> np.ndarray:
    """How much each value says that the flow is to the right. Whole numbers sum exactly."""
    weights = np.zeros(LAYOUT, np.float32)
    weights[..., 1, :] = [3, 2, 0, -2, -3, -2, 0, 2]
    return weights.ravel()


MIRRORED = _mirrored_order()
_RIGHTWARDS = _rightward_weights()


def _tile_histograms(patch: Patch, tiles: np.ndarray) -> np.ndarray:
    """The votes of the tiles at (row, column) of a patch: (tiles, parts x orientations)."""
    vectors = _vectors(patch.picture, patch.flow, tiles)
    return _vote(*cv2.cartToPolar(vectors[0], vectors[1]))


def _tabulate(window: Sequence[_Tiles], cell_frames: int) -> tuple[np.ndarray, np.ndarray]:
    """Sum the ticks into phases. `table[slots[y, x]]` is a tile's votes; row 0 is for idle ones."""
    moved = np.zeros(np.prod(window[0].shape), bool)
    for tiles in window:
        moved[tiles.indices] = True
    indices = np.flatnonzero(moved)
    slots = np.zeros(len(moved), np.int32)
    slots[indices] = 1 + np.arange(len(indices))
    table = np.zeros((1 + len(indices), PHASES, _BINS), np.float32)
    for number, tiles in enumerate(window):
        # The last tick is repeated past the video's end, which would make a flicker there last.
        if number == 0 or tiles is not window[number - 1]:
            _add_rows(table, slots[tiles.indices], number // cell_frames, tiles.histograms)
    return slots.reshape(window[0].shape), table


@kernel
def _vectors(picture: np.ndarray, flow: np.ndarray, tiles: np.ndarray) -> np.ndarray:
    """What each pixel votes for: (x or y, tiles, pixels x parts)."""
    height, width = picture.shape
    vectors = np.empty((2, len(tiles), TILE * TILE * PARTS), np.float32)
    for tile in range(len(tiles)):
        for pixel in range(TILE * TILE):
            y, x = tiles[tile, 0] * TILE + pixel // TILE, tiles[tile, 1] * TILE + pixel % TILE
            # Unsigned indices spare a test for negative ones at every access.
            up, down = np.uintp(max(y - 1, 0)), np.uintp(min(y + 1, height - 1))
            left, right = np.uintp(max(x - 1, 0)), np.uintp(min(x + 1, width - 1))
            row, column, at = np.uintp(y), np.uintp(x), pixel * PARTS
            u, v = flow[row, column, 0], flow[row, column, 1]
            # Still pixels show the background, which says nothing about the action.
            moves = min(u * u + v * v, np.float32(1))
            across = np.float32(picture[row, right]) - np.float32(picture[row, left])
            along = np.float32(picture[down, column]) - np.float32(picture[up, column])
            vectors[0, tile, at], vectors[1, tile, at] = moves * across, moves * along
            vectors[0, tile, at + 1], vectors[1, tile, at + 1] = u, v
            for axis in range(2):
                vectors[0, tile, at + 2 + axis] = flow[row, right, axis] - flow[row, left, axis]
                vectors[1, tile, at + 2 + axis] = flow[down, column, axis] - flow[up, column, axis]
    return vectors


@kernel
def _vote(lengths: np.ndarray, angles: np.ndarray) -> np.ndarray:
    histograms = np.zeros((len(lengths), _BINS), np.float32)
    for tile in range(len(lengths)):
        for vote in range(TILE * TILE * PARTS):
            turn = angles[tile, vote] * np.float32(ORIENTATIONS / (2 * np.pi))
            lower = np.int32(turn)
            share = lengths[tile, vote] * (turn - np.float32(lower))
            part = vote % PARTS * ORIENTATIONS
            histograms[tile, part + lower % ORIENTATIONS] += lengths[tile, vote] - share
            histograms[tile, part + (lower + 1) % ORIENTATIONS] += share
    return histograms


@kernel
def _add_rows(table: np.ndarray, slots: np.ndarray, phase: int, histograms: np.ndarray) -> None:
    for tile in range(len(slots)):
        for i in range(_BINS):
            table[slots[tile], phase, i] += histograms[tile, i]


@kernel
def _assemble(
    slots: np.ndarray, table: np.ndarray, centres: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Sum the `sizes` x `sizes` tiles of each of the four cells that meet at each centre."""
    values = np.empty((len(centres), DIMENSIONS), np.uint8)
    sums = np.empty(DIMENSIONS, np.float32)
    votes = table.reshape(len(table), PHASES * _BINS)
    for point in range(len(centres)):
        row, column, size = centres[point, 0], centres[point, 1], sizes[point]
        sums[:] = 0
        for y in range(max(row - size, 0), min(row + size, slots.shape[0])):
            for x in range(max(column - size, 0), min(column + size, slots.shape[1])):
                if slots[y, x]:
                    cell = sums[(2 * (y >= row) + (x >= column)) * PHASES * _BINS :]
                    tile = votes[slots[y, x]]
                    for i in range(len(tile)):
                        cell[i] += tile[i]
        _normalise(sums, values[point])
    return values


@kernel
def _normalise(sums: np.ndarray, descriptor: np.ndarray) -> None:
    totals = np.full(PARTS, 1e-6, np.float32)
    for i in range(DIMENSIONS):
        totals[i // ORIENTATIONS % PARTS] += sums[i]
    for i in range(DIMENSIONS):
        level = np.float32(BYTE_SCALE) * np.sqrt(sums[i] / totals[i // ORIENTATIONS % PARTS])
        descriptor[i] = np.int32(min(level + np.float32(0.5), np.float32(255)))
