"""The unit of work: one picture, clip or file of descriptors, with what is known about it."""

from typing import Literal, NamedTuple

Split = Literal["train", "test"]


class Region(NamedTuple):
    """A rectangle, in pixels of the upright, full-size picture."""

    x: float
    y: float
    width: float
    height: float


# A region that moves: (seconds, box) in order of time, and in a straight line between them.
Track = tuple[tuple[float, Region], ...]


class Item(NamedTuple):
    """One row of a source. `path` is as the user wrote it, and `url` is where workers find it.

    Where there is a `track`, it selects the pixels, and `region` is the box that encloses it.
    """

    id: str
    path: str
    url: str
    label: str | None = None
    split: Split | None = None
    group: str | None = None
    start: float | None = None
    end: float | None = None
    region: Region | None = None
    track: Track | None = None
