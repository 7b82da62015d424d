"""Writing a copy of a video with labelled boxes drawn on it."""

import colorsys
import secrets
from collections.abc import Callable, Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from distrep.errors import DistrepError
from distrep.sources.items import Region
from distrep.sources.video import Video

_MAX_RATE = 60
_GOLDEN = 0.618  # Steps of this around the colour wheel keep any number of hues apart.

# A box, its caption, and the number of its colour.
Mark = tuple[Region, str, int]


def draw_copy(url: str, path: Path, marks_at: Callable[[float], Iterable[Mark]]) -> None:
    """Write an upright MP4 at a steady rate, with no sound. It appears only once it is whole."""
    aside = path.with_name(f".{secrets.token_hex(6)}.mp4")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with Video(url) as video, av.open(aside, "w") as container:
            _encode(video, container, marks_at)
        aside.replace(path)
    except (OSError, av.FFmpegError) as error:
        raise DistrepError(f"{path}: cannot be written: {error}") from None
    finally:
        aside.unlink(missing_ok=True)


def _encode(
    video: Video,
    container: av.container.OutputContainer,
    marks_at: Callable[[float], Iterable[Mark]],
) -> None:
    info = video.info
    rate = Fraction(min(info.rate, _MAX_RATE)).limit_denominator(1001)
    # H.264 stores colour at half size, so its sides are even.
    width, height = info.width + info.width % 2, info.height + info.height % 2
    options = {"preset": "veryfast"}
    stream = container.add_stream("libx264", rate, options, width=width, height=height)
    font = ImageFont.load_default(max(info.height // 45, 10))
    for tick, pixels in enumerate(video.frames(float(rate), colour=True)):
        if marks := list(marks_at(tick / float(rate))):
            picture = Image.fromarray(pixels)
            for mark in marks:
                _draw(picture, mark, font)
            pixels = np.asarray(picture)
        frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
        frame.pts = tick
        container.mux(stream.encode(frame))
    container.mux(stream.encode())


def _draw(
    picture: Image.Image, mark: Mark, font: ImageFont.ImageFont | ImageFont.FreeTypeFont
) -> None:
    (x, y, width, height), caption, number = mark
    colour = tuple(round(255 * part) for part in colorsys.hsv_to_rgb(number * _GOLDEN % 1, 0.6, 1))
    pen = ImageDraw.Draw(picture)
    pen.rectangle((x, y, x + width, y + height), outline=colour, width=2)
    _, _, across, down = pen.textbbox((2, 2), caption, font)
    left, top = max(min(x, picture.width - across - 2), 0), max(y - down, 0)
    pen.rectangle((left, top, left + across + 2, top + down), fill=colour)
    pen.text((left + 2, top), caption, "black", font)
