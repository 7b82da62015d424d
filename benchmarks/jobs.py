"""Whole jobs from the command line, start-up included, beside the script that a user would write.

    python benchmarks/jobs.py MANIFEST.csv [--script GLUE.py] [RECIPE...]

The script takes the manifest and prints a JSON object with `mean_class_accuracy`. For the default
recipe, this also times an unchanged second run, an update with 2% more items, and one prediction.
"""

import argparse
import csv
import sys
import tempfile
from pathlib import Path

from common import distrep, measure


def show(name, run, baseline=None):
    accuracy = run.output.get("mean_class_accuracy")
    figures = [f"{name:22} {run.seconds:6.1f} s", f"{accuracy:.2%}" if accuracy else ""]
    figures.append(f"largest process {max(run.centre, run.largest) / 1e9:.2f} GB")
    figures.append(f"all {run.together / 1e9:.2f} GB")
    if baseline:
        figures.append(f"{run.seconds / baseline.seconds:.3f} of its baseline's time")
    print(*figures, sep="  ", flush=True)


def without_some(manifest, folder):
    """A copy of the manifest that lacks every 51st row."""
    with manifest.open() as file:
        rows = [row | {"path": manifest.parent / row["path"]} for row in csv.DictReader(file)]
    with (folder / "fewer.csv").open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row for number, row in enumerate(rows) if number % 51)
    return folder / "fewer.csv", rows[0]["path"]


def afterwards(manifest, first, folder):
    show("latent, again", distrep("run", manifest, "--store", folder / "run"), first)
    fewer, picture = without_some(manifest, folder)
    distrep("run", fewer, "--store", folder / "growing")
    show(
        "latent, 2% more",
        distrep("run", manifest, "--store", folder / "growing", "--update"),
        first,
    )

    importing = sys.executable, "-c", "import numpy, numba, zarr; print({})"
    predicting = "predict", folder / "run", picture, "--out", folder / "one.csv"
    pairs = [(distrep(*predicting), measure(*importing)) for _ in range(3)]
    show("one picture / imports", *map(min, zip(*pairs, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=lambda path: Path(path).resolve())
    parser.add_argument("recipes", nargs="*", default=["bow", "residual", "latent"])
    parser.add_argument("--script")
    arguments = parser.parse_intermixed_args()
    script = arguments.script and measure(sys.executable, arguments.script, arguments.manifest)
    if script:
        show("script", script)
    for recipe in arguments.recipes:
        with tempfile.TemporaryDirectory() as folder:
            run = distrep("run", arguments.manifest, "--store", f"{folder}/run", "--recipe", recipe)
            show(recipe, run, script)
            if recipe == "latent":
                afterwards(arguments.manifest, run, Path(folder))


if __name__ == "__main__":
    main()
