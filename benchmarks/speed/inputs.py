"""Inputs that nothing was tuned to. The pictures are frames of the video sets."""

import csv
from functools import cache

import numpy as np
from PIL import Image

from benchmarks.common import data_folder
from distrep import DenseSift
from distrep.sources.video import Video

# By size: the video set, and how many frames are taken from each of its clips.
SETS = {"small": ("weizmann", 3), "large": ("ucf11", 24)}


def frames_of(path, count):
    with Video(str(path)) as video:
        times = np.linspace(0, video.info.duration, count, endpoint=False)
        return [video.frame_at(time) for time in times]


def kth_clips():
    return sorted((data_folder() / "kth").glob("*.avi"))


def virat_clip():
    return min((data_folder() / "virat").glob("*.mp4"))


def read_rows(manifest):
    with manifest.open() as file:
        return [row | {"path": manifest.parent / row["path"]} for row in csv.DictReader(file)]


def write_rows(manifest, rows):
    with manifest.open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return manifest


def picture_set(folder, size):
    """A manifest of JPEG files. Two groups in five train."""
    name, count = SETS[size]
    if not (manifest := folder / f"{name}-frames.csv").exists():
        (folder / name).mkdir(exist_ok=True)
        clips, rows = read_rows(data_folder() / f"{name}.csv"), []
        groups = sorted({clip["group"] for clip in clips})
        for clip in clips:
            split = "train" if groups.index(clip["group"]) % 5 < 2 else "test"
            for frame in frames_of(clip["path"], count):
                Image.fromarray(frame).save(path := folder / name / f"{len(rows)}.jpg", quality=90)
                rows.append({"path": path, "label": clip["label"], "split": split})
        write_rows(manifest, rows)
    return manifest


@cache
def described(folder, size):
    """Each picture's SIFT at one scale, and its label as a number."""
    rows, sift = read_rows(picture_set(folder, size)), DenseSift(step=8, bin_sizes=(4,))
    labels = np.unique([row["label"] for row in rows], return_inverse=True)[1]
    return [sift(np.asarray(Image.open(row["path"]))) for row in rows], labels


@cache
def sift_sets(folder):
    """Distinct descriptors in random order: anchors, and queries from other clips."""
    items, per_clip = described(folder, "large")[0][::4], SETS["large"][1] // 4
    sets = []
    for queries in (False, True):
        some = [e.values for n, e in enumerate(items) if (n // per_clip % 4 == 0) == queries]
        distinct = np.unique(np.concatenate(some).view("V128")).view(np.uint8).reshape(-1, 128)
        sets.append(np.random.default_rng(0).permutation(distinct))
    return sets
