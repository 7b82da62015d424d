"""What latent windows do for objects pasted into Scene-15's pictures, with the default recipe.

For objects anywhere, it counts the boxes that overlap them by half or more. For centred objects, it
compares the accuracy with a fixed pyramid's.
"""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

import distrep
from benchmarks.common import data_folder
from distrep.demo import box_of, overlap
from distrep.sources.items import Region

CLASSES = 10
DIGITS = load_digits()
SCENES = sorted((data_folder() / "scene15").iterdir())


def patch(label, number, size):
    """A digit on its own black ground."""
    pixels = DIGITS.images[DIGITS.target == label][number] * (255 / 16)
    return Image.fromarray(pixels.astype(np.uint8)).resize(size, Image.Resampling.BICUBIC), None


def ink(label, number, size):
    """A digit's strokes alone, with the scene showing between them."""
    return Image.new("L", size, 255), patch(label, number, size)[0]


def scene(label, number, size):
    return Image.open(sorted(SCENES[label].iterdir())[number]).convert("L").resize(size), None


def paste(folder, draw, area, centred, train, test=30):
    random, rows, truth = np.random.default_rng(1), [], {}
    backdrops = [path for each in SCENES for path in sorted(each.iterdir())]
    for label, number in np.ndindex(CLASSES, train + test):
        picture = Image.open(backdrops[random.integers(len(backdrops))]).convert("L")
        aspect = np.exp(random.uniform(-0.15, 0.15) * np.array([1, -1]))
        size = (np.sqrt(area * picture.width * picture.height) * aspect).astype(int)
        size = np.minimum(size, picture.size)
        room = picture.size - size
        corner = room // 2 if centred else random.integers(room + 1)
        image, mask = draw(label, number, tuple(size))
        picture.paste(image, tuple(corner), mask)
        picture.save(path := str(folder / f"{label}-{number}.png"), compress_level=1)
        rows.append({"path": path, "label": label, "split": "train" if number < train else "test"})
        truth[path] = Region(*corner, *size)
    return rows, truth


def main():
    for draw, area, centred, train in (
        (patch, 1 / 6, False, 40),
        (ink, 1 / 6, False, 40),
        (ink, 0.4, True, 15),
        (scene, 0.55, True, 40),
    ):
        with tempfile.TemporaryDirectory() as name:
            rows, truth = paste(Path(name), draw, area, centred, train)
            latent = distrep.run(rows, f"{name}/run", workers=0)
            hits = [overlap(box_of(each), truth[each.path]) >= 0.5 for each in latent.predictions]
            settings = {"train.windows": "pyramid"}
            pyramid = distrep.run(rows, f"{name}/run", settings=settings, workers=0)
        print(
            f"{draw.__name__:5} {area:.0%} of the area, {'centred' if centred else 'anywhere'}:",
            f"{latent.mean_class_accuracy:.1%}, pyramid {pyramid.mean_class_accuracy:.1%},",
            f"boxes that hit {np.mean(hits):.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
