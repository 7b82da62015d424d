"""Describing the items of one video file, in one pass.

An item's descriptors are those of the whole video whose centres lie in its span and its region. So
items that overlap share all the work, an item looks the same in training as in a search of the
untrimmed video, and the pieces of a long item join to exactly the whole.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from distrep.errors import UnreadableError
from distrep.features.stream import Collector, Points, VideoDescriptor
from distrep.sources.items import Item
from distrep.sources.tracks import as_table, interpolated, track_of
from distrep.sources.video import Video, VideoInfo, ticks


class _Clip(NamedTuple):
    """An item being described. `track` is a table of `as_table`, or None for the whole frame."""

    number: int
    ticks: range
    track: np.ndarray | None
    collector: Collector


def describe_items(
    url: str, items: Sequence[Item], descriptor: VideoDescriptor
) -> Iterator[tuple[int, Points | UnreadableError]]:
    """Yield (index into `items`, its points or why it has none), as soon as each is finished.

    Every item is yielded once. Only the points of unfinished items are held. If the video turns out
    to be damaged, every item that is not finished by then fails.
    """
    unfinished = set(range(len(items)))
    try:
        with Video(url) as video:
            for number, result in _describe(video, items, descriptor):
                unfinished.remove(number)
                yield number, result
    except UnreadableError as error:
        yield from ((number, error) for number in sorted(unfinished))


def describe_ticks(video: Video, descriptor: VideoDescriptor, wanted: range) -> Iterator[Points]:
    """Every point of the whole frame at the ticks `wanted`, in small parts and constant memory."""
    for _, parts in _sweep(video, descriptor, wanted):
        yield from (_at_ticks(part, wanted, descriptor.rate) for part in parts)


def _describe(
    video: Video, items: Sequence[Item], descriptor: VideoDescriptor
) -> Iterator[tuple[int, Points | UnreadableError]]:
    clips = []
    for number, item in enumerate(items):
        try:
            span = ticks(descriptor.rate, *video.info.span(item.start, item.end))
            clips.append(_Clip(number, span, _track(item, video.info), Collector(descriptor)))
        except UnreadableError as error:
            yield number, error

    for run, waiting in _runs(clips, 2 * _margin(descriptor)):
        active: list[_Clip] = []
        for settled, parts in _sweep(video, descriptor, run):
            # No point is ever ahead of the frames read, nor they more than a margin past `settled`.
            while waiting and waiting[-1].ticks.start <= settled + _margin(descriptor):
                active.append(waiting.pop())
            for clip in active:
                clip.collector.add(_own(part, clip, descriptor.rate) for part in parts)
                if clip.ticks.stop <= settled:
                    yield clip.number, clip.collector.points()
            active = [clip for clip in active if clip.ticks.stop > settled]


def _runs(clips: list[_Clip], gap: int) -> Iterator[tuple[range, list[_Clip]]]:
    """Stretches of video more than `gap` ticks apart, each with its clips, the earliest last."""
    clips.sort(key=lambda clip: -clip.ticks.start)
    while clips:
        members = [clips.pop()]
        start, stop = members[0].ticks.start, members[0].ticks.stop
        while clips and clips[-1].ticks.start <= stop + gap:
            members.append(clips.pop())
            stop = max(stop, members[-1].ticks.stop)
        members.reverse()
        yield range(start, stop), members


def _sweep(
    video: Video, descriptor: VideoDescriptor, wanted: range
) -> Iterator[tuple[int, list[Points]]]:
    """Read `wanted` and its margins. Yields (the tick before which all is known, new points)."""
    rate, margin = descriptor.rate, _margin(descriptor)
    first = max(wanted.start - margin, 0)
    end = min((wanted.stop + margin) / rate, video.info.duration)
    stream = descriptor.stream(first)
    for tick, frame in enumerate(video.frames(rate, first / rate, end), first):
        yield tick - margin, stream.push(frame)
    yield wanted.stop, stream.finish()


def _margin(descriptor: VideoDescriptor) -> int:
    return round(descriptor.margin * descriptor.rate)


def _track(item: Item, info: VideoInfo) -> np.ndarray | None:
    track = track_of(item)
    if not track:
        return None
    _, x, y, width, height = table = as_table(track)
    if not np.any((x < info.width) & (y < info.height) & (x + width > 0) & (y + height > 0)):
        raise UnreadableError(f"the region is outside the {info.width} x {info.height} video")
    return table


def _at_ticks(points: Points, wanted: range, rate: float) -> Points:
    return points.between(wanted.start / rate, wanted.stop / rate)


def _own(points: Points, clip: _Clip, rate: float) -> Points:
    points = _at_ticks(points, clip.ticks, rate)
    if clip.track is None:
        return points
    boxes = interpolated(clip.track, points.positions[:, 2])
    offsets = points.positions[:, :2] - boxes[:, :2]
    return points.take(((offsets >= 0) & (offsets < boxes[:, 2:])).all(axis=1))
