"""Describing spans of video.

The work is cut into passes: one reading of one stretch of one file, for all the items there. A
short item belongs to the stretch that it starts in. A long one is cut where the stretches meet, and
its pieces join to exactly the whole, wherever each was described.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from distrep.cluster.isolation import isolated
from distrep.errors import UnreadableError
from distrep.features.cuboids import Cuboids
from distrep.features.flow import FlowHistograms
from distrep.features.harris import HarrisPoints
from distrep.features.stream import Collector, Points, VideoDescriptor
from distrep.pipeline.describe.description import Description, Outcome, extent_of
from distrep.pipeline.describe.stretches import STRETCH, allowance, stretch_of
from distrep.settings import Features
from distrep.sources.clips import describe_items
from distrep.sources.items import Item, Region
from distrep.sources.tracks import boxes_at, enclosing
from distrep.sources.video import VideoInfo, probe

# A pass returns all its descriptors at once, so its items may last only this long in all.
_SECONDS_PER_PASS = 600


class Pass(NamedTuple):
    """Pieces of items in one file, and the number of the item that each belongs to."""

    info: VideoInfo
    pieces: list[Item]
    owners: list[int]


def video_descriptor(settings: Features) -> VideoDescriptor:
    def given(*names: str) -> dict:
        names = ("strongest", "max_descriptors", *names)
        return {name: value for name in names if (value := getattr(settings, name)) is not None}

    if settings.kind == "cuboids":
        return Cuboids(**given("min_change"))
    if settings.kind == "harris":
        return HarrisPoints(**given("still_bin"))
    return FlowHistograms(**given("min_change", "cell_sizes", "max_per_set", "mirror", "steady"))


def describe_clips(
    items: Sequence[Item], settings: Features, timeout: float | None
) -> Iterator[Outcome]:
    """Neighbours in one file share the passes over it."""
    for url, group in groupby(items, lambda item: item.url):
        some, info = list(group), probed(url, timeout)
        if isinstance(info, UnreadableError):
            yield from [info] * len(some)
            continue
        passes = plan_passes(some, [info] * len(some))
        results = ((each, read_pass(each, settings, timeout)) for each in passes)
        finished: dict[int, Outcome] = {}
        outcomes = assemble(some, passes, results, settings)
        for number in range(len(some)):
            while number not in finished:
                finished.update([next(outcomes)])
            yield finished.pop(number)


def probed(url: str, timeout: float | None) -> VideoInfo | UnreadableError:
    return isolated(probe, url, timeout)


def is_long(item: Item, info: VideoInfo) -> bool:
    """Whether an item is cut into pieces. One outside its video is left whole, to fail."""
    try:
        start, end = info.span(item.start, item.end)
    except UnreadableError:
        return False
    return info.seekable and end - start > STRETCH


def plan_passes(items: Sequence[Item], infos: Sequence[VideoInfo]) -> list[Pass]:
    """`infos` describes each item's file. The passes over a file are in order of time."""
    stretches = defaultdict(list)
    for number, (item, info) in enumerate(zip(items, infos, strict=True)):
        for piece in _pieces(item, info):
            stretch = stretch_of(piece.start) if info.seekable else 0
            stretches[item.url, stretch].append((piece, number))

    passes = []
    for _, members in sorted(stretches.items()):
        info, seconds = infos[members[0][1]], np.inf
        for piece, number in members:
            if seconds >= _SECONDS_PER_PASS:
                passes.append(Pass(info, [], []))
                seconds = 0
            passes[-1].pieces.append(piece)
            passes[-1].owners.append(number)
            seconds += (piece.end or info.duration) - (piece.start or 0)
    return passes


def read_pass(
    work: Pass, settings: Features, timeout: float | None
) -> list[Points | UnreadableError]:
    """The points of each piece."""
    start = min(piece.start or 0 for piece in work.pieces) if work.info.seekable else 0
    end = min(max(piece.end or np.inf for piece in work.pieces), work.info.duration)
    read = partial(_read, video_descriptor(settings))
    found = isolated(read, work.pieces, allowance(timeout, end - start))
    return [found] * len(work.pieces) if isinstance(found, UnreadableError) else found


def assemble(
    items: Sequence[Item],
    passes: Sequence[Pass],
    results: Iterable[tuple[Pass, list[Points | UnreadableError]]],
    settings: Features,
) -> Iterator[tuple[int, Outcome]]:
    """(number, outcome) of each item, as soon as its last piece is among `results`."""
    awaited = Counter(number for each in passes for number in each.owners)
    collectors: dict[int, Collector] = defaultdict(partial(Collector, video_descriptor(settings)))
    errors: dict[int, dict[float, UnreadableError]] = defaultdict(dict)
    for work, found in results:
        for number, piece, points in zip(work.owners, work.pieces, found, strict=True):
            if isinstance(points, UnreadableError):
                errors[number][piece.start or 0] = points
            else:
                collectors[number].add([points])
            awaited[number] -= 1
            if not awaited[number]:
                collector, failed = collectors.pop(number, None), errors.pop(number, None)
                if failed:
                    yield number, failed[min(failed)]
                elif collector:
                    yield number, _description(items[number], work.info, collector.points())


def _pieces(item: Item, info: VideoInfo) -> list[Item]:
    if not is_long(item, info):
        return [item]
    start, end = info.span(item.start, item.end)
    cuts = [cut for n in range(stretch_of(end) + 1) if start < (cut := n * STRETCH) < end]
    spans = zip([start, *cuts], [*cuts, end], strict=True)
    return [item._replace(start=first, end=last) for first, last in spans]


def _read(descriptor: VideoDescriptor, pieces: list[Item]) -> list[Points | UnreadableError]:
    found = dict(describe_items(pieces[0].url, pieces, descriptor))
    return [found[number] for number in range(len(pieces))]


def _description(item: Item, info: VideoInfo, points: Points) -> Description:
    """Along a track, each moment's box is stretched over the region, so that places follow it."""
    frame = enclosing(item.track) if item.track else item.region
    frame = frame or Region(0, 0, info.width, info.height)
    positions = points.positions
    if item.track:
        boxes = boxes_at(item.track, positions[:, 2])
        shares = (positions[:, :2] - boxes[:, :2]) / boxes[:, 2:]
        positions[:, :2] = frame[:2] + shares * frame[2:]
    return Description(points.values, positions, extent_of(frame, info.span(item.start, item.end)))
