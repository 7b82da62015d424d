"""Tiny labelled sets of ready descriptors, on which the main job takes a fraction of a second."""

import csv
import json
from pathlib import Path

import numpy as np

import distrep

CLASSES = ("ant", "bee", "cat")
SMALL = {"anchors.count": 32, "encode.grid": 4}
SET_SMALL = [word for key, value in SMALL.items() for word in ("--set", f"{key}={value}")]
STAGES = ("extract", "sample", "encode", "train", "predict")


def descriptors(kind, seed, rows=40, width=16):
    """Clutter, with a quarter of the rows in a corner of the space that tells the class."""
    random = np.random.default_rng([kind, seed])
    values = random.integers(0, 100, (rows, width)).astype(np.uint8)
    values[: rows // 4, 2 * kind : 2 * kind + 2] += 150
    return values, random.random((rows, 2)) * 100


def write_item(path, kind, seed, **shape):
    path.parent.mkdir(parents=True, exist_ok=True)
    values, positions = descriptors(kind, seed, **shape)
    np.savez(path, values=values, positions=positions)


def make_set(folder, each=8, first=0, classes=CLASSES):
    """Class folders. Returns the rows of a manifest in which every fourth item tests."""
    rows = []
    for kind, label in enumerate(classes):
        for n in range(first, first + each):
            write_item(path := folder / label / f"{n}.npz", kind, n)
            split = "train" if (n + 1) % 4 else "test"
            rows.append({"path": str(path), "label": label, "split": split})
    return rows


def without_split(rows):
    return [{key: value for key, value in row.items() if key != "split"} for row in rows]


def write_manifest(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_csv(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def run(source, store, settings=None, **options):
    """In this process, unless a cluster is named."""
    if not {"client", "scheduler"} & options.keys():
        options.setdefault("workers", 0)
    return distrep.run(source, store, settings=SMALL | (settings or {}), **options)


def computed(done):
    """The stages in which anything was computed, less those that only keep the books."""
    stages = done.summary.stages
    return {name for name in STAGES if name in stages and stages[name].partitions_computed}


def extracted(store):
    """How many times an item has been extracted into this store."""
    records = Path(store).glob("extract/*/*.json")
    return sum(json.loads(each.read_text())["commit"]["facts"]["items"] for each in records)


class At:
    """A progress display that acts once, when a stage has reported so many times."""

    def __init__(self, stage, action, reports=1):
        self.stage, self.action, self.left, self.now = stage, action, reports, None

    def start(self, stage, total, unit):
        self.now = stage

    def advance(self, amount, note=""):
        if self.now == self.stage:
            self.left -= 1
            if self.left == 0:
                self.action()

    @property
    def acted(self):
        return self.left <= 0
