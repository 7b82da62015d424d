"""Bursts stay together, and pictures that are only alike do not."""

import numpy as np
import pytest
from making_sets import read_csv
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

import distrep

QUICK = {"anchors.count": 16, "features.bin_sizes": [4], "train.windows": "none"}


def scene(seed):
    blobs = gaussian_filter(np.random.default_rng(seed).normal(size=(140, 140)), 5)
    return Image.fromarray((128 + 50 * blobs / blobs.std()).clip(0, 255).astype(np.uint8))


def leaks(rows, store):
    distrep.run(rows, store, settings=QUICK, until="sample", workers=0)
    return [(row["path"], row["reason"][5:]) for row in read_csv(store / "problems.csv")]


@pytest.mark.parametrize(("scenes", "frames"), [(16, 3), (6, 20)])
def test_a_burst_is_on_one_side(tmp_path, scenes, frames):
    random = np.random.default_rng(0)
    for n in range(scenes):
        (folder := tmp_path / "set" / "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
        for frame in range(frames):
            x, y = random.integers(4, size=2).tolist()
            picture = scene(n).crop((x, y, x + 128, y + 128))
            light = random.uniform(0.8, 1)
            picture.point(lambda value, by=light: value * by).save(folder / f"{n}-{frame}.jpg")
    distrep.run(tmp_path / "set", tmp_path / "run", settings=QUICK, folds=3, workers=0)
    rows = read_csv(tmp_path / "run/predictions.csv")
    assert len({(row["path"].partition("-")[0], row["split"]) for row in rows}) == scenes


def test_a_resaved_copy_is_reported_even_under_another_label(tmp_path):
    rows = []
    for n in range(24):
        scene(n).save(path := f"{tmp_path}/{n}.png")
        rows.append({"path": path, "label": "ab"[n % 2], "split": "test" if n > 19 else "train"})
    for n in range(2):
        scene(n).save(path := f"{tmp_path}/{n}.jpg", quality=90)
        rows.append({"path": path, "label": "a", "split": "test"})
    expected = [(f"{tmp_path}/{n}.jpg", f"{tmp_path}/{n}.png") for n in range(2)]
    assert sorted(leaks(rows, tmp_path / "run")) == expected


@pytest.mark.parametrize(
    ("backdrops", "side"),
    [(3, 20), *(pytest.param(count, 40, marks=pytest.mark.slow) for count in (1, 3))],
)
def test_objects_on_a_few_backdrops_are_not_one_burst(tmp_path, backdrops, side):
    random = np.random.default_rng(0)
    for n in range(72):
        picture, (x, y) = scene(n // 2 % backdrops), random.integers(140 - side, size=2)
        draw = ImageDraw.Draw(picture)
        (draw.ellipse if n % 2 else draw.rectangle)((x, y, x + side, y + side), 255, 0, 3)
        (folder := tmp_path / "set" / "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
        picture.save(folder / f"{n}.png")
    done = distrep.run(tmp_path / "set", tmp_path / "run", settings=QUICK, folds=4, workers=0)
    rows = read_csv(tmp_path / "run/predictions.csv")
    met = {(int(row["path"][2:-4]) // 2 % backdrops, row["split"]) for row in rows}
    assert len(met) >= 4 * backdrops - 1, done.summary.split
    assert max(np.bincount([int(row["split"]) for row in rows])) <= 22
