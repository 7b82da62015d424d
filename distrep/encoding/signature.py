"""A short summary of a picture or clip, which a re-save, a small shift or new light barely moves.

It is the mean descriptor in each cell of a grid, less the mean along each axis. That removes what
unrelated items share, such as a texture or a horizon. Fixed random signs fold it into 128 numbers.
"""

from functools import cache

import numpy as np

from distrep.encoding.pooling import cells_of
from distrep.jit import kernel

_LENGTH = 128
_GRIDS = {2: (6, 6), 3: (4, 4, 4)}


def signature(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Of unit length. `places` are the descriptors' positions, as shares of the item's extent."""
    grid = _GRIDS[places.shape[1]]
    means = _cell_means(values, cells_of(places, grid), np.array(grid))
    slots, signs = _folding(means.size)
    folded = np.bincount(slots, means.ravel() * signs, _LENGTH)
    return (folded / (np.sqrt(folded @ folded) or 1)).astype(np.float32)


@cache
def _folding(size: int) -> tuple[np.ndarray, np.ndarray]:
    # The legacy generator is the one whose stream NumPy promises to keep.
    random = np.random.RandomState(0)
    return random.permutation(size) % _LENGTH, random.choice([-1.0, 1.0], size)


@kernel
def _cell_means(values: np.ndarray, cells: np.ndarray, grid: np.ndarray) -> np.ndarray:
    width = values.shape[1]
    means = np.zeros((grid.prod(), width), np.float32)
    counts = np.bincount(cells)
    for row in range(len(values)):
        own, share = means[cells[row]], np.float32(1 / counts[cells[row]])
        for k in range(width):
            own[k] += share * np.float32(values[row, k])
    stride = width
    for side in grid:
        for lines in means.reshape(-1, side, stride):
            for k in range(stride):
                mean = np.float32(0)
                for step in range(side):
                    mean += lines[step, k] / np.float32(side)
                for step in range(side):
                    lines[step, k] -= mean
        stride *= side
    return means
