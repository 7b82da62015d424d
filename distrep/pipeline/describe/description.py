"""An item's descriptors, placed in its own pixels and seconds."""

from typing import NamedTuple

import numpy as np

from distrep.errors import UnreadableError
from distrep.sources.items import Region


class Layout(NamedTuple):
    """What the descriptors of one data set must have in common."""

    width: int
    axes: int

    def __str__(self) -> str:
        places = ("no positions", "", "x and y", "x, y and time")[self.axes]
        return f"{self.width} dimensions and {places}"


class Description(NamedTuple):
    """`extent` is (axes, 2): where the item starts and ends along x, y and time.

    Positions and extent are in pixels of the upright, full-size picture, and in seconds.
    """

    values: np.ndarray
    positions: np.ndarray
    extent: np.ndarray

    @property
    def layout(self) -> Layout:
        return Layout(self.values.shape[1], self.positions.shape[1])

    @property
    def places(self) -> np.ndarray:
        """The positions as shares of the extent."""
        places = np.empty_like(self.positions, order="F")  # NumPy is slow along short rows.
        for axis, (start, end) in enumerate(self.extent.tolist()):
            places[:, axis] = (self.positions[:, axis] - start) / max(end - start, 1e-6)
        return places


Outcome = Description | UnreadableError


def extent_of(frame: Region, *span: tuple[float, float]) -> np.ndarray:
    sides = (frame.x, frame.x + frame.width), (frame.y, frame.y + frame.height)
    return np.array([*sides, *span], np.float64)
