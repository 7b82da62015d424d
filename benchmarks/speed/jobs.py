"""Whole jobs, start-up included, beside the script that a user would write instead.

`--script FILE.py` names it. It takes a manifest, and prints JSON with `mean_class_accuracy`.
Without one, the baseline is decoding the pictures. The small set is timed three times.
"""

import sys
import tempfile

from benchmarks.common import Row, data_folder, distrep, measure, python, quickest
from benchmarks.speed.inputs import picture_set, read_rows

RUN = """
import distrep, json, sys
print(json.dumps(distrep.run(*sys.argv[1:]).to_dict()))
"""
DECODE = """
import csv, joblib, pathlib, sys
from PIL import Image
manifest = pathlib.Path(sys.argv[1])
paths = [manifest.parent / row["path"] for row in csv.DictReader(manifest.open())]
joblib.Parallel(-1, prefer="threads")(joblib.delayed(Image.open(p).load)() for p in paths)
"""


def command_line(manifest, store, recipe):
    return distrep("run", manifest, "--store", store, "--recipe", recipe, "--json")


def from_nothing(interface, manifest, recipe):
    with tempfile.TemporaryDirectory() as store:
        return interface(manifest, store, recipe)


def outcome(run):
    return f"{run.output['mean_class_accuracy']:.1%} right, {run.together / 1e9:.2f} GB"


def rows(setting):
    small, large = (picture_set(setting.folder, size) for size in ("small", "large"))
    interfaces = {"`run`": command_line, "`distrep.run`": lambda *given: python(RUN, *given)}
    jobs = {
        (small, "small frames"): ["bow", "latent", "residual", "likelihood"],
        (large, "frames"): ["bow", "latent", "residual"],
        (data_folder() / "scene15.csv", "of Scene-15"): ["bow", "latent", "residual"],
    }
    for recipe in jobs[small, "small frames"]:
        from_nothing(command_line, small, recipe)  # An install compiles its kernels once.
    for (manifest, name), recipes in jobs.items():
        repeats = 3 if manifest == small else 1
        if setting.script:
            script = quickest(measure, sys.executable, setting.script, manifest, repeats=repeats)
            others = {f"the script ({outcome(script)})": script.seconds}
        else:
            others = {"decoding alone": quickest(python, DECODE, manifest, repeats=repeats).seconds}
        size = f"{len(read_rows(manifest)):,} {name}"
        for recipe in recipes:
            for label in list(interfaces)[: 2 if recipe == "bow" else 1]:
                run = quickest(from_nothing, interfaces[label], manifest, recipe, repeats=repeats)
                yield Row(f"{label}, `{recipe}`", size, run.seconds, others, outcome(run))
