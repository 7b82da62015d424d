"""The seed, the settings and the items decide the model. Nothing else does."""

import shutil

import numpy as np
import pytest
from making_clusters import threads
from making_sets import computed, make_set, run, without_split, write_item

import distrep
from distrep.cluster import in_process


def test_two_workers(small, tmp_path, client):
    done = run(small.manifest, tmp_path, client=client)
    assert (done.model_digest, done.predictions) == (small.digest, small.done.predictions)


@pytest.mark.parametrize("memory", [0, 100], ids=["held", "streamed"])
def test_a_users_own_threads(small, tmp_path, memory):
    with threads(memory_limit=memory) as client:
        assert run(small.manifest, tmp_path, client=client).model_digest == small.digest
        assert client.submit(sum, [1, 2]).result() == 3


def test_however_partitions_are_packed(small, tmp_path, monkeypatch):
    def backwards_in_threes(sizes, *_):
        return [[list(range(first, len(sizes), 3))[::-1] for first in range(3)]]

    monkeypatch.setattr(in_process, "deal", backwards_in_threes)
    assert run(small.manifest, tmp_path).model_digest == small.digest


def test_descriptors_that_are_not_stored(small, tmp_path):
    done = run(small.manifest, tmp_path, {"features.stored": False})
    assert (done.model_digest, done.predictions) == (small.digest, small.done.predictions)
    assert not list(tmp_path.glob("extract/*/*/values"))


@pytest.mark.parametrize("settings", [{}, {"split.per_class": 3}, {"split.groups": 2}])
def test_any_order_of_rows_and_any_paths(small, tmp_path, settings):
    rows = [row | {"group": f"g{n % 4}"} for n, row in enumerate(without_split(small.rows))]
    rows.append(rows[0] | {"label": "bee"})
    moved = [
        row | {"path": shutil.copy(row["path"], tmp_path / f"{99 - n}.npz")}
        for n, row in enumerate(rows)
    ]
    digest = run(rows, tmp_path / "a", settings).model_digest
    assert run(moved[::-1], tmp_path / "b", settings).model_digest == digest


def test_any_history_of_the_store(small, tmp_path):
    others = make_set(tmp_path / "others", each=2, first=50)
    run(small.rows[::2] + others, tmp_path / "run", until="encode")
    assert run(small.rows, tmp_path / "run").model_digest == small.digest


def test_test_items_have_no_effect(small, tmp_path):
    rows = [row for row in small.rows if row["split"] == "train"]
    write_item(tmp_path / "odd.npz", 5, 0)
    rows.append({"path": tmp_path / "odd.npz", "label": "ant", "split": "test"})
    assert run(rows, tmp_path / "run").model_digest == small.digest


def test_anchors_are_descriptors_of_training_items(small, tmp_path):
    done = run(small.rows, tmp_path, {"encode.dimensions": 0, "anchors.count": 10**6})
    files = [row["path"] for row in small.rows if row["split"] == "train"]
    trained = {values.tobytes() for file in files for values in np.load(file)["values"]}
    assert {anchor.tobytes() for anchor in done.model.model.encoder.index.anchors} == trained


@pytest.mark.parametrize(
    ("settings", "stages"),
    [
        ({}, set()),
        ({"features.timeout": 9}, set()),
        ({"train.c": 0.01}, {"train", "predict"}),
        ({"seed": 1}, {"sample", "encode", "train", "predict"}),
    ],
)
def test_a_change_computes_only_what_depends_on_it(small, store, settings, stages):
    done = run(small.manifest, store, settings)
    assert computed(done) == stages
    assert (done.model_digest == small.digest) == (not stages)


def test_stage_by_stage(small, tmp_path):
    for stage in ("extract", "sample", "encode", "train", "predict"):
        done = run(small.manifest, tmp_path, until=stage)
        assert computed(done) == {stage}
        assert (done.mean_class_accuracy is None) == (stage != "predict")
    assert done.model_digest == small.digest


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["latent", "likelihood", "bow", "residual"])
def test_pictures_on_any_cluster(digits, tmp_path, client, recipe):
    settings = {"anchors.count": 64, "features.step": 12}

    def answer(name, more=None, **cluster):
        options = {"settings": settings | (more or {}), **cluster}
        done = distrep.run(digits.manifest, tmp_path / name, recipe, **options)
        return done.model_digest, done.predictions

    expected = answer("here", workers=0)
    assert answer("two", {"features.stored": False}, client=client) == expected
    with threads(memory_limit=100) as own:
        assert answer("threads", client=own) == expected
