"""Copies of the scanned videos, with their events drawn on them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from distrep.errors import DistrepError, InputError, UnreadableError
from distrep.events.matching import Occurrence
from distrep.pipeline.job import Progress
from distrep.pipeline.scan.results import ScannedVideo
from distrep.sources.annotations import name_of
from distrep.sources.drawing import Mark, draw_copy
from distrep.sources.files import absolute_url, is_url
from distrep.sources.items import Item, Region
from distrep.store.outputs import check_destination


def copy_paths(destination: str, videos: Sequence[Item]) -> list[Path]:
    """`destination` is an `.mp4` file for one video, or a folder that gets `NAME.events.mp4`."""
    if is_url(absolute_url(destination)):
        raise InputError("copies with events drawn on them can only be written to a local disk")
    place = Path(absolute_url(destination))
    if place.suffix.lower() != ".mp4":
        paths = [place / f"{Path(name_of(video.path)).stem}.events.mp4" for video in videos]
    elif len(videos) > 1:
        raise InputError(f"{destination}: there are {len(videos)} videos, so name a folder")
    else:
        paths = [place]
    if repeated := [path for path, count in Counter(paths).items() if count > 1]:
        raise InputError(f"{repeated[0]}: two videos would be drawn there, as they share a name")
    for path in paths:
        check_destination(str(path), inputs=[video.url for video in videos])
    return paths


def draw_copies(
    videos: Sequence[ScannedVideo], paths: Sequence[Path], classes: list[str], progress: Progress
) -> None:
    """They are made here, as workers may not share this disk. A failed video gets none."""
    progress.start("draw", len(videos), "videos")
    for video, path in zip(videos, paths, strict=True):
        try:
            if video.info:
                draw_copy(video.item.url, path, partial(_marks, video.events, classes))
        except UnreadableError as error:
            raise DistrepError(f"{video.item.path}: it was read before, but now {error}") from None
        progress.advance(1)


def _marks(events: list[Occurrence], classes: list[str], time: float) -> Iterator[Mark]:
    for event in events:
        if event.start <= time < event.end:
            box = Region(*event.boxes(np.array([time]))[0].tolist())
            yield box, f"{event.label} {event.score:.2f}", classes.index(event.label)
