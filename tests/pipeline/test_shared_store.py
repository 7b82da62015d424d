"""Several jobs, one after another, in one store."""

import numpy as np
import pytest

import distrep
from distrep.store.outputs import check_destination


@pytest.fixture
def rows(tmp_path):
    random, rows = np.random.default_rng(0), []
    for number in range(24):
        np.save(tmp_path / f"{number}.npy", random.normal(number % 2, size=(20, 8)))
        rows.append((str(tmp_path / f"{number}.npy"), "ab"[number % 2]))
    return rows


def run(rows, store, until="report", **settings):
    settings = {"anchors.count": 16} | settings
    return distrep.run(rows, store, settings=settings, until=until, workers=0)


def test_a_run_keeps_its_own_results_after_a_later_one(rows, tmp_path):
    first = run(rows, tmp_path / "run")
    predictions = first.predictions
    second = run(rows, tmp_path / "run", seed=1)
    assert first.model.digest == first.model_digest != second.model.digest
    assert first.predictions == predictions != second.predictions
    assert distrep.open_run(tmp_path / "run").model_digest == second.model_digest


def test_stopping_early_neither_erases_results_nor_leaves_another_models_report(rows, tmp_path):
    store = tmp_path / "run"
    accuracy = run(rows, store).mean_class_accuracy
    run(rows, store, until="train")
    assert distrep.open_run(store).mean_class_accuracy == accuracy
    assert (store / "report.html").exists()
    run(rows, store, until="predict", seed=1)
    assert not (store / "report.html").exists()


def test_a_misnamed_file_is_read_once_it_is_renamed(rows, tmp_path):
    (tmp_path / "0.npy").rename(tmp_path / "0.jpg")
    assert run([(str(tmp_path / "0.jpg"), "a"), *rows[1:]], tmp_path / "run").summary.items.failed
    (tmp_path / "0.jpg").rename(tmp_path / "0.npy")
    assert run(rows, tmp_path / "run").summary.items.failed == 0


def test_an_output_cannot_replace_a_stores_record(rows, tmp_path):
    run(rows, tmp_path / "run")
    check_destination(str(tmp_path / "run.json"))
    with pytest.raises(distrep.InputError, match="store's own"):
        check_destination(str(tmp_path / "run/run.json"))


def test_a_password_in_a_setting_is_not_stored(rows, tmp_path):
    run(rows, tmp_path / "run", **{"source.annotations": "s3://me:SECRET@bucket/notes"})
    texts = [path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert not any(b"SECRET" in text for text in texts)


def test_a_model_refuses_another_extractor(rows, tmp_path):
    def doubled(path):
        return 2 * np.load(path)

    distrep.run(rows, tmp_path / "run", extractor=doubled, workers=0)
    assert distrep.load(tmp_path / "run", extractor=doubled).predict([rows[1][0]])[0].label == "b"
    with pytest.raises(distrep.InputError, match="the extractor doubled"):
        distrep.load(tmp_path / "run", extractor=np.load).predict([rows[1][0]])
