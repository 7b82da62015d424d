"""Small pictures of items, inside the page. A file that has gone only loses its thumbnail."""

import base64
import io
import logging
import time
from collections.abc import Sequence

import numpy as np
from PIL import Image

from distrep.cluster.isolation import isolated
from distrep.pipeline.outputs import Entry
from distrep.sources.files import is_url, kind_of
from distrep.sources.items import Region
from distrep.sources.pictures import read_picture

logger = logging.getLogger(__name__)

FRAMES = 5
_PICTURE_SIDE = 256
_FRAME_SIDE = 176
_QUALITY = 80


def thumbnails(entries: Sequence[Entry], seconds: float) -> list[list[str]]:
    """For each item, data URLs: one of a picture, or `FRAMES` of a clip, evenly over its span.

    There are none for an item that cannot be read, or that is not reached within `seconds`.
    """
    deadline = time.monotonic() + seconds
    found = []
    for entry in entries:
        left = deadline - time.monotonic()
        urls: object = None
        if left > 0 and entry.extent and kind_of(entry.url) != "descriptors":
            try:
                # The run has decoded these files before, but a server may have fallen silent since.
                urls = isolated(_read, entry, left if is_url(entry.url) else None)
            except Exception as error:  # Each file system has errors of its own.
                logger.debug("%s: no thumbnail: %s", entry.url, error)
        found.append(urls if isinstance(urls, list) else [])
    return found


def _read(entry: Entry) -> list[str]:
    left, right, top, bottom, *span = entry.extent
    if not span:
        region = Region(left, top, right - left, bottom - top)
        picture = read_picture(entry.url, max_side=_PICTURE_SIDE, region=region, colour=True)
        return [_data_url(Image.fromarray(picture.pixels))]

    from distrep.sources.video import Video

    shrink = max(max(right - left, bottom - top) / _FRAME_SIDE, 1)
    size = max(round((right - left) / shrink), 1), max(round((bottom - top) / shrink), 1)
    corners = round(left), round(top), round(right), round(bottom)
    times = np.linspace(span[0], span[1], 2 * FRAMES + 1)[1::2].tolist()
    with Video(entry.url) as video:
        frames = (Image.fromarray(video.frame_at(time, colour=True)) for time in times)
        return [_data_url(frame.crop(corners).resize(size, reducing_gap=2)) for frame in frames]


def _data_url(image: Image.Image) -> str:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=_QUALITY)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
