"""What a run makes of each kind of source, and of items that are empty or cannot be read."""

import threading

import numpy as np
import pytest
from making_sets import (
    CLASSES,
    computed,
    descriptors,
    make_set,
    read_csv,
    run,
    without_split,
    write_item,
)

import distrep
from distrep import DistrepError, InputError
from distrep.anchors.reservoir import Reservoir
from distrep.pipeline.describe.describer import Describer
from distrep.settings import Features
from distrep.sources.items import Item, Region


def empty(path):
    np.save(path, np.empty((0, 16), np.uint8))
    return str(path)


def broken(path):
    path.write_bytes(b"not an array")
    return str(path)


def test_a_manifest_gives_predictions_for_its_test_rows_in_order(small):
    tested = [row for row in small.rows if row["split"] == "test"]
    assert [(p.path, p.label) for p in small.done.predictions] == [
        (row["path"], row["label"]) for row in tested
    ]
    assert small.done.mean_class_accuracy == 1
    assert small.done.summary.split == "as the source gives it: 18 train and 6 test"


def test_predicting_files_repeats_the_runs_own_predictions(small):
    expected = small.done.predictions
    found = distrep.load(small.store).predict([each.path for each in expected])
    assert [each[2:] for each in found] == [each[2:] for each in expected]


@pytest.mark.parametrize("types", [["u1"], ["f8"], ["f2"], ["u1", "f4", "i8"]], ids="+".join)
@pytest.mark.parametrize("dimensions", [0, 8])
def test_descriptors_without_positions(tmp_path, types, dimensions):
    for kind, label in enumerate(CLASSES):
        (tmp_path / "set" / label).mkdir(parents=True)
        for n in range(8):
            values = descriptors(kind, n)[0].astype(types[n % len(types)])
            np.save(tmp_path / "set" / label / f"{n}.npy", values)
    done = run(tmp_path / "set", tmp_path / "run", {"encode.dimensions": dimensions})
    assert done.mean_class_accuracy == 1
    assert {(each.x, each.width, each.start) for each in done.predictions} == {(None,) * 3}


def test_a_model_of_bytes_takes_floats(small, tmp_path):
    values, positions = descriptors(1, 99)
    np.savez(tmp_path / "new.npz", values=values + 0.25, positions=positions)
    assert distrep.load(small.store).predict(tmp_path / "new.npz")[0].label == "bee"


def test_descriptors_with_times_get_spans(tmp_path):
    for row in (rows := make_set(tmp_path / "set", each=4)):
        arrays = dict(np.load(row["path"]))
        positions = np.column_stack([arrays["positions"], np.linspace(10, 14, 40)])
        np.savez(row["path"], values=arrays["values"], positions=positions)
    for each in run(rows, tmp_path / "run").predictions:
        assert 10 <= each.start < 11
        assert each.start < each.end <= 14


def test_failed_and_empty_test_items_are_wrong_and_leave_the_model_alone(small, tmp_path):
    write_item(tmp_path / "wide.npz", 0, 0, width=20)
    bad = [
        (broken(tmp_path / "a.npy"), "ant", "test"),
        (empty(tmp_path / "b.npy"), "ant", "test"),
        (str(tmp_path / "wide.npz"), "bee", "test"),
        (str(tmp_path / "missing.npy"), "cat", "train"),
        (str(tmp_path / "b.npy"), "cat", "train"),
    ]
    rows = [dict(zip(("path", "label", "split"), row, strict=True)) for row in bad]
    done = run(rows + small.rows, tmp_path / "run")
    assert done.to_dict()["items"] == {"ok": 24, "empty": 2, "failed": 3}
    assert done.model_digest == small.digest
    assert done.mean_class_accuracy == pytest.approx((2 / 4 + 2 / 3 + 1) / 3)
    assert [each.status for each in done.predictions[:3]] == ["failed", "empty", "failed"]
    assert "20 dimensions" in done.predictions[2].reason
    problems = read_csv(tmp_path / "run/problems.csv")
    assert [row["path"] for row in problems] == [bad[n][0] for n in (0, 2, 3)]


def test_items_without_descriptors_do_not_change_a_split_that_distrep_makes(small, tmp_path):
    rows = [row | {"group": f"g{n % 4}"} for n, row in enumerate(without_split(small.rows))]
    bad = [
        {"path": make(tmp_path / f"{make.__name__}{n}.npy"), "label": "ant", "group": f"g{n}"}
        for make in (empty, broken)
        for n in range(5)
    ]
    first = run(bad + rows, tmp_path / "a")
    assert first.model_digest == run(rows, tmp_path / "b").model_digest
    assert run(bad + rows, tmp_path / "a").predictions == first.predictions


def test_an_empty_item_is_right_if_it_is_background(small, tmp_path):
    rows = [*small.rows, {"path": empty(tmp_path / "a.npy"), "label": "cat", "split": "test"}]
    done = run(rows, tmp_path / "run", {"source.background": "cat"})
    assert done.mean_class_accuracy == 1
    assert done.summary.metrics.average_precision == [1, 1, 1]
    assert done.predictions[-1][2:5] == ("empty", "cat", None)


def test_the_failure_budget(small, tmp_path):
    rows = small.rows + [small.rows[0] | {"path": f"{tmp_path}/{n}.npy"} for n in range(7)]
    with pytest.raises(DistrepError, match=r"7 of 31 items failed.*0\.npy: the path does not"):
        run(rows, tmp_path / "run")
    done = run(rows, tmp_path / "run", {"source.max_failed": 0.25})
    assert done.summary.stages["extract"].partitions_computed == 0
    assert done.model_digest == small.digest


@pytest.mark.parametrize("make", [empty, broken])
def test_a_set_with_nothing_to_learn_from(tmp_path, make):
    rows = [(make(tmp_path / f"{n}.npy"), "ab"[n % 2]) for n in range(4)]
    with pytest.raises(InputError, match="none has training items with descriptors"):
        run(rows, tmp_path / "run", {"source.max_failed": 1})


def test_one_item_a_class_trains_and_says_that_nothing_was_tested(tmp_path, caplog):
    rows = make_set(tmp_path / "set", each=1)
    done = run(tmp_path / "set", tmp_path / "run", {"anchors.count": 8192})
    assert done.mean_class_accuracy is None
    assert "no test items, and so no accuracy, in: ant, bee, cat" in caplog.text
    assert tuple(each.label for each in done.model.predict(rows)) == CLASSES


@pytest.mark.parametrize("recipe", ["latent", "likelihood", "bow", "residual"])
def test_one_descriptor_an_item(tmp_path, recipe):
    for n in range(4):
        write_item(tmp_path / "set" / "ab"[n % 2] / f"{n}.npz", n % 2, n, rows=1)
    done = distrep.run(tmp_path / "set", tmp_path / "run", recipe, workers=0)
    assert [np.isfinite(each.score) for each in done.predictions] == [True, True]


def test_a_custom_extractor(small, tmp_path):
    def extractor(path):
        if path.endswith("raises.bin"):
            raise KeyError("no such thing")
        return [] if path.endswith(".bin") else tuple(np.load(path).values())

    odd = [{"path": broken(tmp_path / "raises.bin"), "label": "ant", "split": "test"}]
    odd.append(odd[0] | {"path": empty(tmp_path / "none.npy") + ".bin"})
    (tmp_path / "none.npy.bin").touch()
    done = run(odd + small.rows, tmp_path / "run", extractor=extractor)
    assert done.predictions[0].reason == "the extractor raised KeyError: 'no such thing'"
    assert done.predictions[1].status == "empty"
    assert [each[1:] for each in done.predictions[2:]] == [e[1:] for e in small.done.predictions]
    with pytest.raises(InputError, match="trained with the extractor"):
        distrep.load(done).predict(small.folder)
    assert done.model.predict(small.rows[:1])[0].label == "ant"
    model = distrep.load(done, extractor=extractor)
    assert model.predict(small.rows[:1])[0].label == "ant"


def test_an_extractor_that_cannot_be_used_is_refused_at_once(small, tmp_path):
    lock = threading.Lock()
    (tmp_path / "raises.py").write_text("1 / 0")
    (tmp_path / "fine.py").write_text("value = 1")
    for extractor, cause in [
        (lambda path: lock, "cannot be sent"),
        (f"{tmp_path}/raises.py:f", "ZeroDivisionError"),
        (f"{tmp_path}/fine.py:f", "has no function 'f'"),
        (f"{tmp_path}/fine.py:value", "must be a function"),
        ("fine", "FILE.py:FUNCTION"),
    ]:
        with pytest.raises(InputError, match=cause):
            run(small.rows, tmp_path / "run", extractor=extractor)
    assert not (tmp_path / "run").exists()


def test_an_exported_model_is_whole_and_a_damaged_one_is_refused(small, tmp_path):
    file = tmp_path / "model.npz"
    small.done.model.save(file)
    assert distrep.load(file).predict(small.folder) == small.done.model.predict(small.folder)
    whole, random = file.read_bytes(), np.random.default_rng(0)
    outcomes = set()
    for at in [*random.integers(len(whole), size=60), *range(len(whole) - 90, len(whole))]:
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        try:
            outcomes.add(distrep.load(file).digest)
        except InputError:
            outcomes.add("refused")
    assert outcomes - {small.digest} == {"refused"}


def test_weights_that_cannot_fit_in_memory_are_refused_and_the_codes_are_kept(
    small, tmp_path, monkeypatch
):
    needed = 4 * (3 + 16) * 22 * 32
    monkeypatch.setattr("distrep.cluster.in_process._ALWAYS_FITTING_BYTES", 0)
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", needed - 1)
    with pytest.raises(InputError, match="3 classes on 22 regions of 32 dimensions"):
        run(small.manifest, tmp_path)
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", needed)
    done = run(small.manifest, tmp_path)
    assert (done.model_digest, computed(done)) == (small.digest, {"train", "predict"})


def test_an_extractor_meets_a_file_once_and_its_errors_keep_no_secrets(tmp_path):
    def extractor(url):
        with (tmp_path / "calls").open("a") as calls:
            print(url, file=calls)
        if "://" in url:
            raise OSError(f"cannot open '{url}'")
        return descriptors(0, 0)

    halves = [Item("", "", "a.dat", region=Region(x, 0, 50, 100)) for x in (0, 50)]
    signed = Item("", "", "memory://ann:hush@place/a.dat?signature=hush")
    *found, error = Describer.of(Features(kind="custom", extractor="own"), extractor)(
        [*halves, signed]
    )
    assert sum(len(each.values) for each in found) == 40
    assert (tmp_path / "calls").read_text().split() == ["a.dat", signed.url]
    assert str(error) == "the extractor raised OSError: cannot open 'memory://place/a.dat'"


def test_a_named_extractor_trains_and_predicts_and_may_find_nothing(small, tmp_path):
    code = "import numpy\ndef describe(p): return None if 'ant/3' in p else numpy.load(p)['values']"
    (tmp_path / "mine.py").write_text(code)
    done = run(small.rows, tmp_path / "run", extractor=f"{tmp_path}/mine.py:describe")
    assert (done.summary.items.empty, done.summary.items.failed) == (1, 0)
    assert done.model.predict(small.rows[0]["path"])[0].label == "ant"


def test_a_repeated_row_is_sampled_once_and_counted_each_time(small, tmp_path, monkeypatch):
    seen, of = [], Reservoir.of

    def watched(rows, size, salt, copies):
        seen.append((len(rows), int(copies.sum())))
        return of(rows, size, salt, copies)

    monkeypatch.setattr(Reservoir, "of", watched)
    run(small.rows + small.rows[:1] * 50, tmp_path, until="sample")
    assert np.sum(seen, axis=0).tolist() == [2 * 40 * 18, 2 * 40 * (18 + 50)]
