"""Decoding a picture into upright 8-bit pixels, however it was stored."""

import io
import math
import warnings
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from distrep.errors import UnreadableError
from distrep.sources.files import read_file
from distrep.sources.items import Item, Region
from distrep.sources.tones import to_eight_bits

MAX_PIXELS = 150_000_000
MAX_FILE_BYTES = 1 << 30

# Raster formats only: Pillow would hand EPS to Ghostscript. The first five need no further import.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")
# What turns a picture upright, by its EXIF orientation.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_PAST_THE_LIMIT = f"the picture is past the limit of {MAX_PIXELS:,} pixels"


class Picture(NamedTuple):
    """Decoded pixels, and where they lie.

    Attributes
    ----------
    pixels : uint8 ndarray of shape (height, width) or (height, width, 3)
        Upright, and read-only.
    frame : Region
        The part of the upright, full-size picture that the pixels cover.
    """

    pixels: np.ndarray
    frame: Region


def read_picture(
    url: str, *, max_side: int | None, region: Region | None = None, colour: bool = False
) -> Picture:
    """Read `region` of a picture, scaled down so that its longer side is at most `max_side`.

    The region is widened to whole pixels and clipped to the picture. Raises `UnreadableError`,
    with the reason, for a file that is not a whole picture.
    """
    data = read_file(url, max_bytes=MAX_FILE_BYTES)
    if not data:
        raise UnreadableError("the file is empty")
    formats = (*_FORMATS, _heif_format()) if data[4:8] == b"ftyp" else _FORMATS
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")
            image = Image.open(io.BytesIO(data), formats=formats)
            return _decode(image, max_side, region, "RGB" if colour else "L")
    except (UnreadableError, MemoryError):
        raise
    except UnidentifiedImageError:
        raise UnreadableError("not a picture in a known format, or its header is damaged") from None
    except Image.DecompressionBombError:
        raise UnreadableError(_PAST_THE_LIMIT) from None
    except Exception as error:  # Pillow's decoders have no one exception for bad data.
        raise UnreadableError(f"the picture is truncated or damaged: {error}") from error


def read_item(item: Item, *, max_side: int | None, colour: bool = False) -> Picture:
    return read_picture(item.url, max_side=max_side, region=item.region, colour=colour)


@cache
def _heif_format() -> str:
    import pillow_heif

    pillow_heif.register_heif_opener()
    return "HEIF"


def _decode(image: Image.Image, max_side: int | None, region: Region | None, mode: str) -> Picture:
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableError(f"{_PAST_THE_LIMIT}: it is {image.width} x {image.height}")
    is_jpeg = image.format in ("JPEG", "MPO")
    if not is_jpeg:
        image.load()  # TIFF turns itself upright here, and PNG may keep its EXIF last.

    orientation = _orientation(image)
    width, height = image.size[::-1] if orientation >= 5 else image.size
    frame = _clip(region, width, height)
    longer_side = max(frame.width, frame.height)
    shrink = max(1.0, longer_side / max_side) if max_side else 1.0
    # Leaving a factor of two to the resampler hides the cruder filter of the JPEG decoder.
    step = _decode_coarsely(image, mode, shrink / 2) if is_jpeg else 1

    image = to_eight_bits(image, mode)
    if orientation in _TURNS:
        image = image.transpose(_TURNS[orientation])

    if shrink > 1:
        # A coarse picture's last row and column overhang, and turning may have made them the first.
        left = frame.x + (-width % step if orientation in (2, 3, 6, 7) else 0)
        top = frame.y + (-height % step if orientation in (3, 4, 7, 8) else 0)
        box = (left / step, top / step, (left + frame.width) / step, (top + frame.height) / step)
        size = (max(1, round(frame.width / shrink)), max(1, round(frame.height / shrink)))
        image = image.resize(size, Image.Resampling.LANCZOS, box)
    elif region:
        image = image.crop((frame.x, frame.y, frame.x + frame.width, frame.y + frame.height))
    return Picture(np.asarray(image), frame)


def _orientation(image: Image.Image) -> int:
    with suppress(Exception):  # Damaged metadata does not spoil the pixels.
        orientation = image.getexif().get(ExifTags.Base.Orientation)
        if orientation in _TURNS:
            return orientation
    return 1


def _clip(region: Region | None, width: int, height: int) -> Region:
    if region is None:
        return Region(0, 0, width, height)
    left, top = max(0, math.floor(region.x)), max(0, math.floor(region.y))
    right = min(width, math.ceil(region.x + region.width))
    bottom = min(height, math.ceil(region.y + region.height))
    if right <= left or bottom <= top:
        raise UnreadableError(f"the region lies outside the picture, which is {width} x {height}")
    return Region(left, top, right - left, bottom - top)


def _decode_coarsely(jpeg: Image.Image, mode: str, most: float) -> int:
    """Ask for one pixel in 2, 4 or 8 each way, at most one in `most`, and return which it is."""
    width, height = jpeg.size
    draft = jpeg.draft(mode, (math.ceil(width / max(most, 1)), math.ceil(height / max(most, 1))))
    return round(width / draft[1][2]) if draft else 1
