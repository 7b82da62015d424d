"""The unit of work: one picture, clip or file of descriptors, with what is known about it."""

from typing import Literal, NamedTuple

Split = Literal["train", "test"]


class Region(NamedTuple):
    """A rectangle, in pixels of the upright, full-size picture."""

    x: float
    y: float
    width: float
    height: float


class Item(NamedTuple):
    """One row of a source. `path` is as the user wrote it, and `url` is where workers find it."""

    id: str
    path: str
    url: str
    label: str | None = None
    split: Split | None = None
    group: str | None = None
    start: float | None = None
    end: float | None = None
    region: Region | None = None
