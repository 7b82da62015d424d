"""Data sets that change, and looking after their stores."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from making_sets import At, computed, extracted, make_set, run, write_item

import distrep
from distrep import InputError
from distrep.cluster.in_process import InProcess
from distrep.pipeline import upkeep
from distrep.pipeline.job import Job
from distrep.pipeline.records import Record
from distrep.store.store import Store


def clean(path):
    store = Store.open(path)
    for each in (found := upkeep.leftovers(store)):
        store.remove(each.name)
    return sorted((each.name.partition("/")[0], each.why) for each in found)


def faults(path):
    return upkeep.verify(Job(Store.open(path), InProcess()))[1]


def interrupt():
    raise KeyboardInterrupt


def test_only_new_content_is_extracted_and_nothing_changes_sides(tmp_path):
    folder, store = tmp_path / "set", tmp_path / "run"
    make_set(folder)

    def tested():
        return {each.id for each in run(folder, store).predictions}

    first = tested()
    make_set(folder, each=2, first=8)
    assert {name for name in tested() if name[-5] not in "89"} == first
    assert extracted(store) == 30

    before, edited, moved, removed = tested(), *sorted(first)[:3]
    write_item(folder / edited, 0, 777)
    (folder / moved).rename(folder / "cat/relabelled.npz")
    (folder / removed).unlink()
    assert tested() == before - {moved, removed} | {"cat/relabelled.npz"}
    assert extracted(store) == 31


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(tmp_path):
    rows = make_set(tmp_path / "set", each=4)
    before = run(rows, tmp_path / "run").model_digest
    write_item(tmp_path / "new.npz", 0, 777)
    shutil.copystat(rows[0]["path"], tmp_path / "new.npz")
    shutil.copy2(tmp_path / "new.npz", rows[0]["path"])
    assert (
        before != run(rows, tmp_path / "run").model_digest == run(rows, tmp_path / "b").model_digest
    )


def test_relabelling_only_trains(small, store, tmp_path):
    rows = [small.rows[0] | {"label": "bee"}, *small.rows[1:]]
    done = run(rows, store)
    assert computed(done) == {"train", "predict"}
    assert small.digest != done.model_digest == run(rows, tmp_path / "fresh").model_digest


def test_failed_items_are_tried_again_on_request(small, tmp_path):
    def extractor(path):
        if path.endswith("bee/0.npz"):
            (tmp_path / "mended").stat()
        return tuple(np.load(path).values())

    def failed(**options):
        options |= {"extractor": extractor, "until": "extract"}
        return run(small.rows, tmp_path / "run", **options).summary.items.failed

    assert failed() == 1
    (tmp_path / "mended").touch()
    assert [failed(), failed(retry_failed=True), failed()] == [1, 0, 0]
    assert extracted(tmp_path / "run") == 25


def test_an_update_keeps_the_anchors_and_encodes_only_what_is_new(small, store, tmp_path):
    rows = small.rows + make_set(tmp_path / "more", each=1, first=8)
    done = run(rows, store, update=True)
    assert computed(done) == {"extract", "encode", "train", "predict"}
    assert done.summary.stages["encode"].partitions_computed == 3
    assert Record.of(done.store).encoder == Record.of(small.done.store).encoder
    assert (done.summary.training["items"], done.mean_class_accuracy) == (21, 1)
    assert done.summary.training["rounds"] < small.done.summary.training["rounds"]

    clean(store)
    again = run(rows, store, update=True)
    assert (computed(again), again.model_digest) == (set(), done.model_digest)


def test_an_update_that_would_be_wrong_is_refused(small, store):
    with pytest.raises(InputError, match="settings of the last run"):
        run(small.rows, store, {"anchors.count": 9}, update=True)
    with pytest.raises(InputError, match="the kept anchors came from it"):
        run([small.rows[0] | {"split": "test"}, *small.rows[1:]], store, update=True)


def test_clean_frees_what_is_superseded_and_no_more(small, store):
    assert clean(store) == []
    digest = run(small.manifest, store, {"seed": 1}).model_digest
    shelf = next(store.glob("extract/*"))
    (shelf / f"{'0' * 32}.{'0' * 12}").mkdir()
    theirs = [store / "notes.txt", store / f"train/{'x' * 32}", shelf / "notes.json"]
    theirs += [each / "why.txt" for each in store.glob("encode/*")]
    for file in theirs:
        file.touch()
    removed = clean(store)
    assert {stage for stage, why in removed if why == "superseded"} >= {"sample", "encode", "train"}
    assert [stage for stage, why in removed if why == "abandoned"] == ["extract"]
    assert all(file.exists() for file in theirs)
    assert (clean(store), faults(store)) == ([], [])
    again = run(small.manifest, store, {"seed": 1})
    assert (computed(again), again.model_digest) == (set(), digest)


def test_clean_keeps_what_any_unfinished_job_needs(small, store):
    run(small.manifest, store, {"seed": 1}, until="encode")
    run(small.manifest, store, {"seed": 1}, until="extract")
    distrep.load(store).predict(small.folder, store=store)
    assert clean(store) == []
    assert distrep.load(store).digest == small.digest
    assert computed(run(small.manifest, store, {"seed": 1})) == {"train", "predict"}


def test_clean_leaves_a_running_jobs_attempts_alone(small, tmp_path):
    def attempt_and_clean():
        (next(tmp_path.glob("encode/*")) / f"{'0' * 32}.{'0' * 12}").mkdir()
        assert clean(tmp_path) == []
        assert upkeep.status(Store.open(tmp_path)).state == "started"

    run(small.manifest, tmp_path, progress=At("encode", attempt_and_clean))
    assert clean(tmp_path) == [("encode", "abandoned")]


def test_clean_keeps_a_model_that_a_racing_run_committed_again(small, store):
    opened = Store.open(store)
    model = Record.of(opened).model
    opened.write(model.shelf, model.partition, opened.read(model), **model.facts)
    assert clean(store) == []
    assert distrep.load(store).digest == small.digest
    shutil.rmtree(store / model.group)
    assert [fault.partition(" ")[0] for fault in faults(store)] == [model.group]


def test_predicting_into_a_store_reads_only_new_files(small, tmp_path):
    model, folder = small.done.model, Path(shutil.copytree(small.folder, tmp_path / "set"))
    with pytest.raises(KeyboardInterrupt):
        model.predict(folder, store=tmp_path / "kept", progress=At("predict", interrupt, 4))
    write_item(folder / "ant/new.npz", 0, 99)
    (folder / "ant/bad.npy").write_bytes(b"?")

    totals = {}
    counting = At("", None)
    counting.start = lambda stage, total, unit: totals.update({stage: total})
    expected = model.predict(folder)
    for left in (26 - 9, 1):
        assert model.predict(folder, store=tmp_path / "kept", progress=counting) == expected
        assert totals["predict"] == left


def test_stopping_after_the_same_model_still_lists_todays_items(small, store):
    done = run(small.rows[:-1], store, until="train")
    assert (done.model_digest, len(done.codes().ids)) == (small.digest, len(small.rows) - 1)
