"""Measuring one anchor directly, and keeping the nearest so far."""

import numpy as np

from distrep.jit import inlined


@inlined
def squared_distance(queries: np.ndarray, query: int, anchors: np.ndarray, anchor: int) -> float:
    """From float64 differences, so free of cancellation."""
    total = 0.0
    for j in range(queries.shape[1]):
        total += float(np.float64(queries[query, j]) - anchors[anchor, j]) ** 2
    return total


@inlined
def insert_in_order(
    indices: np.ndarray, squared: np.ndarray, filled: int, index: int, distance: float
) -> int:
    """Put an anchor among the first `filled`, and drop the last if there is no more room.

    Returns its place, which is the length if it has none.
    """
    place = filled
    while place and (distance, index) < (squared[place - 1], indices[place - 1]):
        if place < len(indices):
            indices[place], squared[place] = indices[place - 1], squared[place - 1]
        place -= 1
    if place < len(indices):
        indices[place], squared[place] = index, distance
    return place
