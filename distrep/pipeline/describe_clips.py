"""Describing spans of video."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

from distrep.cluster.isolation import isolated_each
from distrep.errors import UnreadableError
from distrep.features.cuboids import Cuboids
from distrep.features.flow import FlowHistograms
from distrep.features.harris import HarrisPoints
from distrep.pipeline.description import Description, Outcome, extent_of
from distrep.settings import Features
from distrep.sources.clips import describe_items
from distrep.sources.items import Item, Region
from distrep.sources.video import probe


def describe_clips(
    items: Sequence[Item], settings: Features, timeout: float | None
) -> Iterator[Outcome]:
    """Neighbours in one file share a pass over it."""
    files = [list(some) for _, some in groupby(items, lambda item: item.url)]
    found = isolated_each(partial(_in_one_file, settings), files, timeout)
    for some, outcomes in zip(files, found, strict=True):
        yield from [outcomes] * len(some) if isinstance(outcomes, UnreadableError) else outcomes


def _in_one_file(settings: Features, items: list[Item]) -> list[Outcome]:
    kinds = {"cuboids": Cuboids, "harris": HarrisPoints, "flow": FlowHistograms}
    info = probe(items[0].url)
    outcomes: dict[int, Outcome] = {}
    for number, points in describe_items(items[0].url, items, kinds[settings.kind]()):
        item = items[number]
        if isinstance(points, UnreadableError):
            outcomes[number] = points
        else:
            frame = item.region or Region(0, 0, info.width, info.height)
            extent = extent_of(frame, info.span(item.start, item.end))
            outcomes[number] = Description(*points.described(), extent)
    return [outcomes[number] for number in range(len(items))]
