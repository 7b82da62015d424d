"""A picture, or frames spread over a clip, as squares of one size."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from distrep.errors import UnreadableError
from distrep.sources.files import kind_of
from distrep.sources.items import Item, Region
from distrep.sources.pictures import read_item
from distrep.sources.tracks import boxes_at

# Whatever the rate, a short clip shows some change, and a long one fits in memory.
FEWEST_FRAMES, MOST_FRAMES = 4, 512


class Stills(NamedTuple):
    """Squares, and where each was cut from the upright, full-size picture.

    Attributes
    ----------
    pixels : uint8 ndarray of shape (stills, side, side, 3)
    boxes : (stills, 4): x, y, width and height
    frame : the item's region
    span, times : for video, the item's start and end, and the time of each still
    """

    pixels: np.ndarray
    boxes: np.ndarray
    frame: Region
    span: tuple[float, float] | None = None
    times: np.ndarray | None = None


def read_stills(item: Item, side: int, rate: float) -> Stills:
    """`rate` is in frames a second."""
    kind = kind_of(item.url)
    if kind == "descriptors":
        raise UnreadableError("it is a descriptors file, among pictures or videos")
    if kind == "video":
        return _of_clip(item, side, rate)
    # The shorter side of all but a panorama keeps its detail.
    picture = read_item(item, max_side=3 * side, colour=True)
    pixels = _square(Image.fromarray(picture.pixels), side)
    return Stills(pixels[np.newaxis], np.array([picture.frame]), picture.frame)


def _of_clip(item: Item, side: int, rate: float) -> Stills:
    """The frames lie at the centres of equal parts of the span. They follow a track."""
    from distrep.sources.video import Video

    with Video(item.url) as video:
        width, height = video.info.width, video.info.height
        start, end = video.info.span(item.start, item.end)
        count = min(max(math.ceil((end - start) * rate - 0.5), FEWEST_FRAMES), MOST_FRAMES)
        times = start + (np.arange(count) + 0.5) * (end - start) / count
        frame = item.region or Region(0, 0, width, height)
        corners = boxes_at(item.track or ((0.0, frame),), times)
        corners[:, 2:] += corners[:, :2]
        corners = corners.clip(0, [width, height, width, height])
        seen = (corners[:, 2:] > corners[:, :2]).all(axis=1)
        if not seen.any():
            raise UnreadableError(f"the region is outside the {width} x {height} video")
        times, corners = times[seen], corners[seen]
        pixels = [
            _square(Image.fromarray(video.frame_at(time, colour=True)), side, tuple(box))
            for time, box in zip(times.tolist(), corners.tolist(), strict=True)
        ]
        video.frame_at(end)  # Damage may hide after the last frame that was wanted.
    boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    return Stills(np.array(pixels), boxes, frame, (start, end), times)


def _square(image: Image.Image, side: int, box: tuple | None = None) -> np.ndarray:
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC, box))
