"""A short summary of a picture or clip, which a re-save, a small shift or a change of light barely
moves: the mean descriptor in each of 16 cells, folded into 128 numbers with fixed random signs.
"""

from functools import cache

import numpy as np

from distrep.jit import kernel

LENGTH = 128
_PICTURE_GRID = (4, 4)
_VIDEO_GRID = (2, 2, 4)


def signature(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`places` are the descriptors' positions, as shares of the item's extent."""
    grid = np.array(_PICTURE_GRID if places.shape[1] == 2 else _VIDEO_GRID)
    means = _cell_means(values, places, grid).ravel()
    slots, signs = _folding(len(means))
    return np.bincount(slots, means * signs, LENGTH).astype(np.float32)


@cache
def _folding(size: int) -> tuple[np.ndarray, np.ndarray]:
    # The legacy generator is the one whose stream NumPy promises to keep.
    random = np.random.RandomState(0)
    return random.permutation(size) % LENGTH, random.choice([-1.0, 1.0], size)


@kernel
def _cell_means(values: np.ndarray, places: np.ndarray, grid: np.ndarray) -> np.ndarray:
    sums = np.zeros((grid.prod(), values.shape[1]), np.float32)
    counts = np.full((len(sums), 1), 1e-9, np.float32)
    for row in range(len(values)):
        cell = 0
        for axis in range(len(grid)):
            along = min(max(int(places[row, axis] * grid[axis]), 0), grid[axis] - 1)
            cell = cell * grid[axis] + along
        counts[cell, 0] += 1
        for k in range(values.shape[1]):
            sums[cell, k] += np.float32(values[row, k])
    for cell in range(len(sums)):
        for k in range(values.shape[1]):
            sums[cell, k] /= counts[cell, 0]
    return sums
