"""Where the evidence for a class lies in a video.

Most of a video's cells are idle, and a window scores the same with or without them. So the best
windows say little about where an event ends, and the cells' own contributions say more.
"""

import numpy as np

_FAINT = 0.1  # This share of the strongest slice's evidence counts as none.
_TAIL = 0.05


def evidence_box(heat: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    """The start and end along each axis, as shares: (axes, 2). `heat` has x changing fastest."""
    cells = heat.astype(np.float64).reshape(grid, order="F")
    slices = (np.moveaxis(cells, axis, 0).reshape(size, -1) for axis, size in enumerate(grid))
    return np.array([_interval(each.sum(axis=1)) for each in slices])


def _interval(evidence: np.ndarray) -> np.ndarray:
    """The middle of the evidence, widened so that an even spread gives exactly its own ends."""
    if evidence.max() <= 0:
        return np.array([0.0, 1.0])
    totals = np.cumsum([0, *np.maximum(evidence - _FAINT * evidence.max(), 0)])
    low, high = np.interp([_TAIL, 1 - _TAIL], totals / totals[-1], np.linspace(0, 1, len(totals)))
    slack = (high - low) * _TAIL / (1 - 2 * _TAIL)
    return np.clip([low - slack, high + slack], 0, 1).round(9)
