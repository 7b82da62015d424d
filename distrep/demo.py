"""The demo's data and its picture: real digits, pasted at known places into real photographs.

Both ship with scikit-learn: the UCI optical digits (Alpaydin and Kaynak), and two photographs by
danielbuechele and vultilion (CC BY 2.0).
"""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from distrep.errors import InputError
from distrep.pipeline.predictions import Prediction, csv_bytes
from distrep.sources.items import Region

MANIFEST = "digits.csv"
_MARKER = ".distrep-demo"
_SIDE = 192
_OBJECT_SHARE = 1 / 6
_SHEET = (6, 4)
_TRUE, _HIT, _MISS = "white", "#2ecc40", "#ff4136"


def make_digits(
    folder: Path, *, classes: int = 10, train: int = 40, test: int = 15, seed: int = 0
) -> dict[str, tuple[str, Region]]:
    """Write pictures and a manifest. Returns each path's label, and the box that is kept back."""
    from sklearn.datasets import load_digits, load_sample_images

    if (
        folder.exists()
        and not (folder / _MARKER).exists()
        and (folder.is_file() or any(folder.iterdir()))
    ):
        raise InputError(f"{folder}: it holds something other than a demo: choose another folder")
    (folder / "pictures").mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
    random = np.random.default_rng(seed)
    digits = load_digits()
    photographs = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    truth, rows = {}, []
    for label in range(classes):
        drawn = random.permutation(digits.images[digits.target == label])[: train + test]
        for number, digit in enumerate(drawn):
            path = f"pictures/{label}-{number}.jpg"
            picture = _backdrop(photographs[random.integers(len(photographs))], random)
            truth[path] = str(label), _paste(digit, picture, random)
            picture.save(folder / path, quality=92)
            rows.append((path, label, "train" if number < train else "test"))
    (folder / MANIFEST).write_bytes(csv_bytes(("path", "label", "split"), rows))
    return truth


def box_of(prediction: Prediction) -> Region:
    return Region(*(side or 0 for side in prediction[5:9]))


def overlap(a: Region, b: Region) -> float:
    """Intersection over union."""
    width = min(a.x + a.width, b.x + b.width) - max(a.x, b.x)
    height = min(a.y + a.height, b.y + b.height) - max(a.y, b.y)
    shared = max(width, 0) * max(height, 0)
    return shared / (a.width * a.height + b.width * b.height - shared)


def draw_boxes(
    folder: Path, predictions: Sequence[Prediction], truth: dict[str, tuple[str, Region]]
) -> Image.Image:
    """An even spread of the test pictures, right or wrong, with true and predicted boxes."""
    columns, rows = _SHEET
    pitch, font = _SIDE + 4, ImageFont.load_default(15)
    sheet = Image.new("RGB", (columns * pitch + 4, rows * pitch + 32), "#222")
    for place, at in enumerate(np.linspace(0, len(predictions) - 1, columns * rows).astype(int)):
        prediction = predictions[at]
        label, true_box = truth[prediction.path]
        with Image.open(folder / prediction.path) as picture:
            draw = ImageDraw.Draw(picture)
            box = box_of(prediction)
            right = prediction.label == label and overlap(box, true_box) >= 0.5
            for (x, y, w, h), colour, line in (
                (true_box, _TRUE, 1),
                (box, _HIT if right else _MISS, 3),
            ):
                draw.rectangle((x, y, x + w, y + h), outline=colour, width=line)
            said = f"{prediction.label}" + ("" if prediction.label == label else f" (is {label})")
            draw.text((5, 3), said, _TRUE, font, stroke_width=2, stroke_fill="black")
            sheet.paste(picture, (4 + place % columns * pitch, 4 + place // columns * pitch))
    legend = (
        "White: the pasted digit.   Green: right label, and half or more overlap.   Red: a miss."
    )
    ImageDraw.Draw(sheet).text((6, rows * pitch + 8), legend, _TRUE, font)
    return sheet


def _backdrop(photograph: Image.Image, random: np.random.Generator) -> Image.Image:
    side = int(random.integers(_SIDE * 3 // 4, min(photograph.size)))
    x, y = (int(random.integers(length - side + 1)) for length in photograph.size)
    crop = photograph.resize((_SIDE, _SIDE), box=(x, y, x + side, y + side))
    return crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if random.integers(2) else crop


def _paste(digit: np.ndarray, picture: Image.Image, random: np.random.Generator) -> Region:
    side = round(_SIDE * math.sqrt(_OBJECT_SHARE))
    x, y = random.integers(_SIDE - side + 1, size=2).tolist()
    ink = Image.fromarray((digit * (255 / 16)).astype(np.uint8))
    picture.paste(ink.resize((side, side), Image.Resampling.BICUBIC), (x, y))
    return Region(x, y, side, side)
