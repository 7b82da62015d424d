import csv
import io
import json
import subprocess
import sys

import pytest
from PIL import Image

import distrep
from distrep import InputError
from distrep.pipeline import upkeep
from distrep.pipeline.job import Silent
from distrep.sweeps.grid import combinations, parse_grid

SMALL = {"anchors.count": 64, "features.bin_sizes": [8], "encode.grid": 4}


def computed(row):
    stages = "extract", "sample", "encode", "train"
    return [name for name in stages if row.summary.stages[name].partitions_computed]


def table_in(folder):
    return list(csv.DictReader(io.StringIO((folder / "sweep.csv").read_text())))


def command(*words):
    call = [sys.executable, "-m", "distrep", "sweep", *map(str, words)]
    return subprocess.run(call, capture_output=True, text=True)


def test_a_grid_shares_its_stages_and_agrees_with_single_runs(digits, tmp_path, client):
    vary = {"seed": [0, 1], "train.c": [0.1, 10]}
    found = distrep.sweep(digits.manifest, tmp_path / "a", vary, settings=SMALL, client=client)
    assert [tuple(row.varied.values()) for row in found.rows] == [
        *((0, 0.1), (0, 10), (1, 0.1), (1, 10))
    ]
    assert list(map(computed, found.rows)) == [
        *(["extract", "sample", "encode", "train"], ["train"]),
        *(["sample", "encode", "train"], ["train"]),
    ]
    last = SMALL | found.rows[-1].varied
    alone = distrep.run(digits.manifest, tmp_path / "b", settings=last, workers=0)
    table = table_in(tmp_path / "a" / "sweep")
    assert table[-1]["model_digest"] == alone.model_digest
    assert float(table[-1]["mean_class_accuracy"]) == pytest.approx(alone.mean_class_accuracy)
    assert len({line["model_digest"] for line in table}) == 4
    with Image.open(tmp_path / "a" / "sweep" / "sweep.png") as plot:
        assert plot.width > 500


def test_the_stores_own_model_stays_and_a_combination_can_take_its_place(digits, tmp_path):
    def top_files():
        return {path.name: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}

    first = distrep.run(digits.manifest, tmp_path, settings=SMALL, workers=0)
    before = top_files()
    found = distrep.sweep(digits.manifest, tmp_path, {"train.c": [7]}, settings=SMALL, workers=0)
    assert top_files() == before
    assert distrep.load(tmp_path).digest == first.model_digest

    kept = distrep.run(digits.manifest, tmp_path, settings=SMALL | found.best.varied, workers=0)
    assert computed(kept) == []
    assert kept.model_digest == found.best.summary.model_digest != first.model_digest
    assert not any(each.name.startswith("sweep") for each in upkeep.leftovers(kept.store))


def test_values_of_c_share_one_gram_matrix(digits, tmp_path):
    class Watcher(Silent):
        def start(self, stage, total, unit):
            units.append(unit)

    units, vary = [], {"train.c": [1, 100]}
    options = {"recipe": "likelihood", "workers": 0}
    found = distrep.sweep(digits.manifest, tmp_path / "a", vary, progress=Watcher(), **options)
    alone = distrep.run(digits.manifest, tmp_path / "b", settings={"train.c": 100}, **options)
    assert units.count("blocks") == 1
    assert found.rows[1].summary.model_digest == alone.model_digest


@pytest.mark.parametrize(
    ("vary", "settings", "message"),
    [
        ({"train.c": [1, -1]}, {}, "train.c cannot be -1"),
        ({"train.cc": [1]}, {}, "did you mean train.c"),
        ({"train.classifier": ["linear", "intersection"]}, {}, "need the linear classifier"),
        ({"train.c": []}, {}, "no values"),
        ({"train.windows": "crop"}, {}, "needs a list"),
        ({}, {}, "needs a setting"),
        ({"train.c": [1]}, {"train": {"c": 2}}, "both set and varied"),
        ({"anchors.count": [8]}, {"anchors.fraction": 0.1}, "would override"),
        ({"train.c": [1]}, {"split.test_share": 0}, "needs test items"),
    ],
)
def test_a_wrong_combination_is_refused_before_any_work(digits, tmp_path, vary, settings, message):
    with pytest.raises(InputError, match=message):
        distrep.sweep(digits.manifest, tmp_path / "run", vary, settings=settings, workers=0)
    assert not (tmp_path / "run").exists()


def test_an_output_folder_that_is_a_file_is_refused_before_any_work(digits, tmp_path):
    with pytest.raises(InputError, match="cannot write"):
        distrep.sweep(digits.manifest, tmp_path / "run", {"seed": [1]}, out=digits.manifest)
    assert not (tmp_path / "run").exists()


def test_grids_follow_one_another_without_repeats():
    grids = [{"a": range(2), "b": ["x"]}, {"a": [1, 2], "b": ["x"]}]
    assert combinations(grids) == [{"a": a, "b": "x"} for a in range(3)]


@pytest.mark.parametrize("texts", [["train.c"], ["train.c="], ["train.c=1", "train.c=2"]])
def test_a_malformed_vary_is_refused(texts):
    with pytest.raises(InputError, match=r"train\.c"):
        parse_grid(texts)


@pytest.mark.slow
def test_the_command_prints_a_table_or_json(digits, tmp_path):
    words = digits.manifest, "--store", tmp_path / "run", "--out", tmp_path / "out", "--folds", 2
    words += "--vary", "train.windows=none,crop", "--set", "anchors.count=64", "--workers", 0
    lines = command(*words).stdout.splitlines()
    rows = json.loads(command(*words, "--json").stdout)["rows"]
    assert [row["varied"] for row in rows] == [{"train.windows": w} for w in ("none", "crop")]
    assert all(row["stages"]["train"]["partitions_computed"] == 0 for row in rows)
    for line, row, written in zip(lines[1:3], rows, table_in(tmp_path / "out"), strict=True):
        assert line.split()[:3] == [
            written["train.windows"],
            f"{row['mean_class_accuracy']:.1%}",
            "±",
        ]

    refused = command(*words, "--vary", "encode.steps=1,many")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert refused.stderr.startswith("error: encode.steps cannot be 'many'")


def test_a_split_that_leaves_nothing_to_test_names_no_best(digits, tmp_path):
    settings = SMALL | {"source.group_pattern": r"(\d+)-", "split.test_share": 0.25}
    with pytest.raises(InputError, match="and 0 test; no group divided"):
        distrep.sweep(digits.manifest, tmp_path, {"train.c": [1]}, settings=settings, workers=0)
