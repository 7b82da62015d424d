"""Describing pictures."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from distrep.cluster.isolation import isolated_each
from distrep.errors import UnreadableError
from distrep.features.described import Described
from distrep.features.sift import DenseSift
from distrep.pipeline.describe.description import Description, Outcome, extent_of
from distrep.settings import Features
from distrep.sources.items import Item
from distrep.sources.pictures import Picture, read_item

# Pictures are decoded this many at a time, which spreads the cost of asking the child process.
_BATCH = 16


def describe_pictures(
    items: Sequence[Item], settings: Features, timeout: float | None
) -> Iterator[Outcome]:
    colour = settings.kind == "colour-sift"
    sift = DenseSift(
        step=settings.step,
        bin_sizes=settings.bin_sizes,
        colour=colour,
        tagged=settings.tagged,
        facing=settings.facing,
    )
    read = partial(read_item, max_side=settings.max_side, colour=colour)
    for picture in isolated_each(read, items, timeout, _BATCH):
        yield (
            picture
            if isinstance(picture, UnreadableError)
            else placed(sift(picture.pixels), picture)
        )


def placed(described: Described, picture: Picture) -> Description:
    """Take positions from the pixels that were described to the full-size picture."""
    positions = np.empty_like(described.positions)
    extent = extent_of(picture.frame)
    for axis, (start, end) in enumerate(extent.tolist()):
        zoom = (end - start) / picture.pixels.shape[1 - axis]
        positions[:, axis] = described.positions[:, axis] * zoom + start
    return Description(described.values, positions, extent)
