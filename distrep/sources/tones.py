"""Bringing every kind of pixel to 8-bit grey or RGB, so that one scene has one set of values."""

import numpy as np
from PIL import ExifTags, Image

_UNSIGNED, _WHITE_IS_ZERO = 1, 0  # Values of TIFF's SampleFormat and PhotometricInterpretation.


def to_eight_bits(image: Image.Image, mode: str) -> Image.Image:
    """The picture in `mode`, "L" or "RGB", with white behind whatever is transparent."""
    if image.mode.startswith(("I", "F")):
        image = _from_deep_grey(image)  # Pillow's own conversion clips at 255.
    elif image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    elif image.mode == "LAB":
        image = image.convert("RGB")  # Pillow has no direct way to grey.
    return image if image.mode == mode else image.convert(mode)


def _from_deep_grey(image: Image.Image) -> Image.Image:
    samples = np.asarray(image)
    tiff = getattr(image, "tag_v2", None)
    if tiff and image.mode == "I" and _UNSIGNED in tiff.get(ExifTags.Base.SampleFormat, [1]):
        samples = samples.view(np.uint32)  # Pillow takes all 32-bit integers as signed.

    black, white = _black_and_white(samples)
    levels = samples.astype(np.float32)
    levels -= black
    levels *= 255 / (white - black)
    grey = np.nan_to_num(levels, copy=False).clip(0, 255, out=levels).round().astype(np.uint8)
    if tiff and tiff.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO:
        grey = 255 - grey
    return Image.fromarray(grey)


def _black_and_white(samples: np.ndarray) -> tuple[float, float]:
    """The range that samples were meant to span.

    Headers do not tell: instruments put 10, 12 or 14 bits in a 16-bit file. So white is the top of
    the smallest even number of bits that holds the brightest sample.
    """
    is_float = samples.dtype.kind == "f"
    known = samples[np.isfinite(samples)] if is_float else samples
    lowest, highest = (float(known.min()), float(known.max())) if known.size else (0, 0)
    if lowest < 0:
        return lowest, highest if highest > lowest else 0
    if highest <= 1:
        return 0, 1
    white = next((4**pairs - 1 for pairs in range(1, 17) if highest < 4**pairs), highest)
    return 0, white if is_float else min(white, np.iinfo(samples.dtype).max)
