"""The space of latent windows on a grid of cells (Bilen, Namboodiri and Van Gool 2011).

An item's feature vector has one *region* after another, each the normalised sum of the codes in a
box of cells. The first regions are the *context*: a fixed pyramid, the same under every window.
The rest belong to the window: its box, and for the split kinds the parts of that box. Context and
window weigh the same, so the model can lean on the layout of a scene or on an object within it.

| kind           | the latent value        | the window's regions           |
|----------------|-------------------------|--------------------------------|
| pyramid        |                         |                                |
| crop           | a box                   | the box                        |
| split          | a point                 | the whole, and its parts       |
| crop-uni-split | a box                   | the box, and its equal parts   |
| crop-split     | a box and a point in it | the box, and its unequal parts |

Pictures are split along x and y, video along time. The equal halves of an odd side share its
middle cell.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from distrep.errors import InputError
from distrep.settings import Norm, Train, WindowKind

MAX_CELLS = 1024
MAX_WINDOWS = 500_000
_TIME = 2

Interval = tuple[int, int]


class WindowTables(NamedTuple):
    """A window space as the arrays that kernels read.

    Attributes
    ----------
    boxes : (boxes, axes, 2)
        The first cell, and one past the last, along x, y and perhaps time.
    regions : (windows, regions)
        The box of each region. Windows are in the order in which the space grows.
    gains : (regions,)
        The length of each region's part of the feature vector.
    context : int
        How many of the regions are the fixed pyramid's.
    stage_ends : (stages,)
        The number of windows in each stage. The first stage has one: the whole item.
    covers : (boxes, cells)
        Whether a box holds a cell. Cells are numbered with x changing fastest.
    reaches : (regions, cells)
        Whether a region holds a cell under any window.
    corners, signs : (boxes, 2 ** axes), (2 ** axes,)
        A box's sum is the signed sum of these entries of a summed-area table.
    steps : (additions, 2)
        Adding the second entry to the first, in this order, turns cell values into the table.
    """

    boxes: np.ndarray
    regions: np.ndarray
    gains: np.ndarray
    context: int
    stage_ends: np.ndarray
    covers: np.ndarray
    reaches: np.ndarray
    corners: np.ndarray
    signs: np.ndarray
    steps: np.ndarray


@dataclass(frozen=True, kw_only=True)
class WindowSpace:
    """Which windows there are, and how each becomes a feature vector.

    Parameters
    ----------
    grid : tuple of int
        Cells along x, y and, for video, time.
    kind : str
        See the table above.
    levels : int
        Levels of the context pyramid. Level l has 2 ** l parts along each axis that is split.
    min_side : int
        The shortest side of a crop, in cells.
    growth : int
        The number of steps in which the space grows from the whole item to every window.
    norm : "l2" or "l1"
        What a region's sum is divided by. "l1" is mean pooling.
    """

    grid: tuple[int, ...]
    kind: WindowKind = "pyramid"
    levels: int = 1
    min_side: int = 2
    growth: int = 1
    norm: Norm = "l2"

    def __post_init__(self) -> None:
        count = math.prod(len(_choices(self, axis)) for axis in range(len(self.grid)))
        if self.cells > MAX_CELLS or (self.kind != "pyramid" and count > MAX_WINDOWS):
            raise InputError(
                f"{self.kind} on a grid of {' x '.join(map(str, self.grid))} is past the limit of "
                f"{MAX_CELLS:,} cells or {MAX_WINDOWS:,} windows: use a coarser grid"
            )

    @staticmethod
    def of(settings: Train, grid: tuple[int, ...]) -> "WindowSpace":
        """The space that `settings` ask for, less the regions that this grid would only repeat."""
        whole = WindowSpace(grid=grid, norm=settings.norm)
        if settings.windows == "none" or whole.cells == 1:
            return whole
        finest = max(cells if whole.splits(axis) else 1 for axis, cells in enumerate(grid))
        levels = min(settings.levels, 1 + math.ceil(math.log2(finest)))
        return replace(
            whole,
            kind=settings.windows,
            levels=levels,
            min_side=settings.min_side,
            growth=settings.growth,
        )

    @property
    def cells(self) -> int:
        return math.prod(self.grid)

    @property
    def tables(self) -> WindowTables:
        return _tables(self)

    @property
    def level_sizes(self) -> list[int]:
        return [len(_pyramid_level(self, level)) for level in range(self.levels)]

    def splits(self, axis: int) -> bool:
        return self.grid[axis] > 1 and (len(self.grid) <= _TIME or axis == _TIME)


class _Choice(NamedTuple):
    """A window along one axis. `novelty` runs from 0, for the whole and centred, to 1."""

    whole: Interval
    parts: tuple[Interval, ...]
    novelty: float


def _choices(space: WindowSpace, axis: int) -> list[_Choice]:
    cells = space.grid[axis]
    splits = space.kind != "crop" and space.splits(axis)
    crops = space.kind.startswith("crop")
    shortest = min(max(space.min_side, 2 if splits else 1), cells) if crops else cells
    choices = []
    for side in range(cells, shortest - 1, -1):
        shrunk = (cells - side) / max(cells - shortest, 1)
        for low in range(cells - side + 1):
            whole = low, high = low, low + side
            if not splits:
                choices.append(_Choice(whole, (whole,), shrunk))
            elif space.kind == "crop-uni-split":
                halves = (low, high - side // 2), (low + side // 2, high)
                choices.append(_Choice(whole, halves, shrunk))
            else:
                for cut in range(low + 1, high):
                    moved = abs(cut - low - side // 2) / max((cells - 1) // 2, 1)
                    choices.append(_Choice(whole, ((low, cut), (cut, high)), max(shrunk, moved)))
    return choices


def _windows(space: WindowSpace) -> tuple[np.ndarray, np.ndarray]:
    """Each window's boxes, (windows, regions, axes, 2), and the stage at which it appears."""
    axes = len(space.grid)
    if space.kind == "pyramid":
        return np.empty((1, 0, axes, 2), int), np.zeros(1, int)
    boxes, stages = [], []
    for window in product(*(_choices(space, axis) for axis in range(axes))):
        parts = list(product(*(choice.parts for choice in window)))
        boxes.append([tuple(choice.whole for choice in window), *(parts if parts[1:] else [])])
        stages.append(math.ceil(space.growth * max(choice.novelty for choice in window) - 1e-9))
    order = np.argsort(stages, kind="stable")
    return np.array(boxes)[order], np.array(stages)[order]


def _pyramid_level(space: WindowSpace, level: int) -> np.ndarray:
    """The boxes of one level, (regions, axes, 2)."""
    intervals = []
    for axis, cells in enumerate(space.grid):
        parts = min(2**level, cells) if space.splits(axis) else 1
        intervals.append([(i * cells // parts, (i + 1) * cells // parts) for i in range(parts)])
    return np.array(list(product(*intervals)))


def _gains(level_sizes: list[int], share: float) -> list[float]:
    """Divide `share` of the squared length evenly between levels, and then between their parts."""
    return [math.sqrt(share / len(level_sizes) / size) for size in level_sizes for _ in range(size)]


def _summed_area(grid: tuple[int, ...], boxes: np.ndarray) -> tuple[np.ndarray, ...]:
    """`corners`, `signs` and `steps` of a table whose entry `1 + cell` ends at that cell."""
    entries = 1 + np.arange(math.prod(grid)).reshape(grid, order="F")
    padded = np.pad(entries, (1, 0))
    # Along an axis of one cell, every box starts at the table's zero border.
    ends = list(product(*((0, 1) if cells > 1 else (1,) for cells in grid)))
    corners = [padded[tuple(boxes[:, axis, end] for axis, end in enumerate(at))] for at in ends]
    signs = [(-1) ** at.count(0) for at in ends]
    lines = [np.moveaxis(entries, axis, 0) for axis in range(len(grid))]
    steps = [np.column_stack([line[1:].ravel(), line[:-1].ravel()]) for line in lines]
    return np.column_stack(corners).astype(np.uint32), np.array(signs, "f4"), np.vstack(steps)


@cache
def _tables(space: WindowSpace) -> WindowTables:
    windows, stages = _windows(space)
    levels = [_pyramid_level(space, level) for level in range(space.levels)]
    own = windows.shape[1]
    share = bool(levels) / (bool(levels) + bool(own))
    gains = _gains(space.level_sizes, share)
    gains += _gains([size for size in (min(own, 1), own - 1) if size > 0], 1 - share)

    fixed = [np.broadcast_to(level, (len(windows), *level.shape)) for level in levels]
    every = np.concatenate([*fixed, windows], axis=1)
    sides = [cells + 1 for cells in space.grid for _ in range(2)]
    keys = np.ravel_multi_index(tuple(every.reshape(-1, len(sides)).T), sides)
    distinct, regions = np.unique(keys, return_inverse=True)
    boxes = np.column_stack(np.unravel_index(distinct, sides)).reshape(-1, len(space.grid), 2)
    regions = regions.reshape(every.shape[:2]).astype(np.uint32)

    places = np.column_stack(np.unravel_index(np.arange(space.cells), space.grid, order="F"))
    lows, highs = boxes[:, np.newaxis, :, 0], boxes[:, np.newaxis, :, 1]
    covers = np.logical_and.reduce((lows <= places) & (places < highs), axis=2)
    return WindowTables(
        boxes,
        regions,
        np.array(gains, np.float32),
        len(gains) - own,
        np.searchsorted(stages, np.unique(stages), side="right"),
        covers,
        np.array([covers[np.unique(column)].any(axis=0) for column in regions.T]),
        *_summed_area(space.grid, boxes),
    )
