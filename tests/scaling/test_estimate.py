import json

import fsspec
import pytest
from processes import call

import distrep
from distrep.cluster.choice import ClusterChoice
from distrep.demo import MANIFEST, make_digits
from distrep.errors import DistrepError
from distrep.pipeline.request import make_request
from distrep.scaling.estimate import estimate

SETTINGS = {"anchors.count": 256, "train.calibrate": False, "encode.grid": 2}


def test_the_disk_estimate_is_near_what_a_run_stores(tmp_path):
    make_digits(tmp_path / "data", classes=2, train=90, test=30)
    source, store = tmp_path / "data" / MANIFEST, tmp_path / "run"
    needs = estimate(make_request(source, "latent", SETTINGS), str(store), ClusterChoice(workers=3))
    assert (needs.items, needs.items_tried, needs.workers) == (240, 64, 3)
    assert not store.exists()
    assert not fsspec.filesystem("memory").find("/estimate")

    distrep.run(source, store, settings=SETTINGS, until="encode", workers=0)
    for stage in ("extract", "encode"):
        stored = sum(path.stat().st_size for path in (store / stage).rglob("*") if path.is_file())
        assert needs.disk[stage] == pytest.approx(stored, rel=0.15)


def test_a_dry_run_stops_where_the_run_would_and_creates_nothing(digits, tmp_path):
    job = "run", digits.manifest, "--store", "run", "--until", "encode", "--dry-run", "--json"
    needs = json.loads(call("distrep", *job, cwd=tmp_path).stdout)
    assert list(needs["seconds"]) == list(needs["disk"]) == ["extract", "sample", "encode"]
    assert not list(tmp_path.iterdir())


def test_unreadable_items_are_found_by_a_dry_run(tmp_path):
    pairs = [(f"{tmp_path}/{number}.png", str(number % 2)) for number in range(20)]
    with pytest.raises(DistrepError, match=r"20 of 20 items failed.*does not exist$"):
        estimate(make_request(pairs, "latent", {}), str(tmp_path / "run"), ClusterChoice())
