"""Bilen et al., Table 1: each kind of window on the VOC 2006 pictures that show only one class."""

from collections import defaultdict

from experiment import BILEN, WINDOWS, run_experiment

from distrep import InputError


def single_label(folder):
    """`folder` holds PNGImages and ImageSets. VOC's trainval trains, and its test tests."""
    rows = []
    for subset, split in ("trainval", "train"), ("test", "test"):
        marks = defaultdict(dict)
        # Each class lists every picture: 1 if it is there, 0 if hard to make out, -1 if not.
        for listing in sorted(folder.glob(f"ImageSets/**/*_{subset}.txt")):
            for name, mark in map(str.split, listing.read_text().strip().splitlines()):
                if mark != "-1":
                    marks[name][listing.stem.removesuffix(f"_{subset}")] = mark
        if not marks:
            raise InputError(f"{folder}: it has no ImageSets/CLASS_{subset}.txt with labels")
        for name, classes in sorted(marks.items()):
            if list(classes.values()) == ["1"]:
                path = folder.resolve() / "PNGImages" / f"{name}.png"
                rows.append({"path": str(path), "label": min(classes), "split": split})
    return rows


if __name__ == "__main__":
    run_experiment(__doc__, BILEN, WINDOWS, {}, single_label)
