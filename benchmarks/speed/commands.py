"""What users do after a first run with the default recipe, each beside a baseline."""

import tempfile
from itertools import cycle, islice
from pathlib import Path

from benchmarks.common import Row, distrep, python, quickest
from benchmarks.speed.inputs import picture_set, read_rows, write_rows

IMPORTS = "import numba, numpy, zarr"
PREDICT = "import distrep, sys; distrep.load(sys.argv[1]).predict(sys.argv[2])"
HASH = """
import pathlib, sys, xxhash
for path in pathlib.Path(sys.argv[1]).rglob("*"):
    path.is_file() and xxhash.xxh3_128(path.read_bytes())
"""
READ = "import csv, sys; list(csv.DictReader(open(sys.argv[1])))"


def least_seconds(command, *arguments):
    return quickest(command, *arguments).seconds


def after_a_run(manifest, folder):
    items, store, out = read_rows(manifest), folder / "run", folder / "out"
    size, imports = f"{len(items):,} frames", {"importing": least_seconds(python, IMPORTS)}
    fewer = write_rows(folder / "fewer.csv", [row for n, row in enumerate(items) if n % 51])
    run = distrep("run", fewer, "--store", store, "--json")
    first = {"the first run": run.seconds}
    yield Row("`run` again", size, least_seconds(distrep, "run", fewer, "--store", store), first)
    grid = "--vary", "train.c=1,3,10"
    sweep = distrep("sweep", fewer, "--store", store, *grid).seconds
    yield Row("`sweep` of 3 costs", size, sweep, {"3 first runs": 3 * run.seconds})
    update = distrep("run", manifest, "--store", store, "--update").seconds
    yield Row("`run --update`, 2% more", size, update, first)

    yield Row("`predict`", size, distrep("predict", store, manifest, "--out", out).seconds, first)
    yield Row("`load` and `predict`", size, python(PREDICT, store, manifest).seconds, first)
    one = least_seconds(distrep, "predict", store, items[0]["path"], "--out", out)
    yield Row("`predict`, one picture", f"a model of {size}", one, imports)
    hashing = {"reading and hashing": python(HASH, store).seconds}
    yield Row("`verify`", size, distrep("verify", store).seconds, hashing)
    for command, *options in (["status"], ["report"], ["export", "--out", out], ["clean"]):
        yield Row(f"`{command}`", size, least_seconds(distrep, command, store, *options), imports)


def rows(setting):
    yield Row(
        "`--help`",
        "",
        least_seconds(distrep, "--help"),
        {"importing": least_seconds(python, IMPORTS)},
    )
    for size in ("small", "large"):
        with tempfile.TemporaryDirectory() as folder:
            yield from after_a_run(picture_set(setting.folder, size), Path(folder))

    items = islice(cycle(read_rows(picture_set(setting.folder, "large"))), 10**6)
    million = write_rows(setting.folder / "million.csv", list(items))
    planning = distrep("run", million, "--store", setting.folder / "none", "--dry-run").seconds
    reading = {"`csv.DictReader`": python(READ, million).seconds}
    yield Row("`run --dry-run`", "a million rows", planning, reading)
