"""Regions that move."""

import numpy as np

from distrep.sources.items import Item, Region, Track


def track_of(item: Item) -> Track | None:
    """A fixed region is a track that stays put."""
    return item.track or (((0.0, item.region),) if item.region else None)


def boxes_at(track: Track, times: np.ndarray) -> np.ndarray:
    """The track's x, y, width and height at each time: (times, 4). Past its ends it stays put."""
    return interpolated(as_table(track), times)


def as_table(track: Track) -> np.ndarray:
    """The times, and the boxes' x, y, width and height, as five contiguous rows."""
    return np.array([(time, *box) for time, box in track]).T.copy()


def interpolated(table: np.ndarray, times: np.ndarray) -> np.ndarray:
    """`boxes_at`, for a caller that asks about one track many times."""
    return np.column_stack([np.interp(times, table[0], row) for row in table[1:]])


def enclosing(track: Track) -> Region:
    """The smallest box that holds all of a track's."""
    _, x, y, width, height = as_table(track)
    left, top, right, bottom = map(float, (x.min(), y.min(), (x + width).max(), (y + height).max()))
    return Region(left, top, right - left, bottom - top)


def meet(one: Track, other: Track) -> bool:
    """Whether two tracks ever share a pixel at the same time."""
    start, end = max(one[0][0], other[0][0]), min(one[-1][0], other[-1][0])
    if start > end:
        return False
    times = np.array([time for time, _ in one + other if start <= time <= end])
    a, b = boxes_at(one, times), boxes_at(other, times)
    overlap = np.minimum(a[:, :2] + a[:, 2:], b[:, :2] + b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])
    return bool((overlap > 0).all(axis=1).any())
