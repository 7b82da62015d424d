"""Each example, run as a user would, on generated folders that are laid out like the real sets."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[1] / "examples"
RANDOM = np.random.default_rng(0)


def write_stripes(path, angle):
    y, x = np.mgrid[:64, :64]
    waves = np.sin((x * np.cos(angle) + y * np.sin(angle)) / 1.5 + RANDOM.uniform(0, 7))
    pixels = 128 + 80 * waves[..., np.newaxis] + RANDOM.normal(0, 8, (64, 64, 3))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)


def write_classes(folder, sizes):
    for number, (name, size) in enumerate(sizes.items()):
        for picture in range(size):
            write_stripes(folder / name / f"{picture}.png", np.pi * number / len(sizes))


def example(name, folder, *words):
    call = [sys.executable, EXAMPLES / name, *words]
    done = subprocess.run(call, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def experiment(name, folder, *words):
    example(name, folder, "data", "--workers", "0", "--out", "out", *words)
    assert (folder / "out" / "sweep.png").exists()
    return list(csv.DictReader((folder / "out" / "sweep.csv").read_text().splitlines()))


def accuracies(rows):
    return [float(row["mean_class_accuracy"]) for row in rows]


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


@pytest.mark.parametrize(
    ("name", "words", "combinations"),
    [
        ("scene15_anchors.py", ["--vary", "anchors.fraction=0.1,0.8"], 6),
        ("scene15_codebooks.py", ["--vary", "anchors.count=100"], 3),
        ("scene15_steps.py", ["--vary", "anchors.fraction=0.3"], 7),
        ("graz02.py", ["--set", "anchors.count=32"], 10),
    ],
)
def test_experiments_on_class_folders(tmp_path, name, words, combinations):
    write_classes(tmp_path / "data", {"bike": 10, "cars": 10, "person": 10})
    rows = experiment(name, tmp_path, "--set", "split.per_class=5", *words)
    assert len(rows) == combinations
    assert min(accuracies(rows)) > 0.8


def test_caltech_takes_the_15_largest_classes_of_objects(tmp_path):
    from caltech101 import largest

    wanted = {f"object{number}": 6 for number in range(15)}
    write_classes(tmp_path / "data", {"BACKGROUND_Google": 9, "anchor": 2} | wanted)
    assert {label for _, label in largest(tmp_path / "data")} == set(wanted)
    rows = experiment(
        "caltech101.py", tmp_path, "--set=split.per_class=3", "--set=anchors.count=64"
    )
    assert len(rows) == 10
    assert min(accuracies(rows)) > 0.8


def test_voc_leaves_out_pictures_of_several_classes(tmp_path):
    from voc2006 import single_label

    data, marks = tmp_path / "data", [(1, -1), (-1, 1)] * 4 + [(1, 1), (1, 0), (0, -1)]
    (data / "ImageSets").mkdir(parents=True)
    for subset in "trainval", "test":
        for number, (cat, _) in enumerate(marks):
            write_stripes(data / "PNGImages" / f"{subset}{number}.png", float(cat == 1))
        for column, name in enumerate(["cat", "dog"]):
            lines = (f"{subset}{number} {row[column]:2}\n" for number, row in enumerate(marks))
            (data / "ImageSets" / f"{name}_{subset}.txt").write_text("".join(lines))
    assert [(row["label"], row["split"]) for row in single_label(data)] == [
        (label, split) for split in ("train", "test") for label in ["cat", "dog"] * 4
    ]
    assert accuracies(experiment("voc2006.py", tmp_path, "--set=anchors.count=32")) == [1] * 10


def test_the_python_api(tmp_path):
    lines = example("python_api.py", tmp_path).splitlines()
    assert all(float(line.split()[1].rstrip("%")) > 80 for line in lines[::2])
    assert len(lines) == 4
