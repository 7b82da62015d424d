"""The command line's contract."""

import json
import logging
import shutil
import signal
import sys
from types import SimpleNamespace

import pytest
from making_sets import SET_SMALL, STAGES, make_set, read_csv, write_manifest
from processes import call, environment

from distrep.cli.main import main

COLUMNS = "id,path,status,label,score,x,y,width,height,start,end"
HERE = "--workers", "0"


@pytest.fixture
def distrep(capsys, monkeypatch, tmp_path):
    """Call the command in this process. An exception that it lets through fails the test."""
    logger, on_term = logging.getLogger("distrep"), signal.getsignal(signal.SIGTERM)
    level = logger.level
    monkeypatch.chdir(tmp_path)

    def command(*words):
        monkeypatch.setattr(logger, "handlers", [])
        monkeypatch.setattr(sys, "argv", ["distrep", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return SimpleNamespace(status=ended.value.code, **capsys.readouterr()._asdict())

    yield command
    logger.setLevel(level)
    signal.signal(signal.SIGTERM, on_term)


def test_json_is_one_object_and_progress_is_plain_lines(distrep, small, client):
    where = "--scheduler", client.scheduler.address
    done = distrep("run", small.manifest, "--store", "run", *SET_SMALL, *where, "--json")
    summary = json.loads(done.out)
    assert done.status == 0
    assert summary["items"] == {"ok": 24, "empty": 0, "failed": 0}
    assert (summary["mean_class_accuracy"], summary["model_digest"]) == (1, small.digest)
    for stage in STAGES:
        tally = summary["stages"][stage]
        assert tally.keys() == {"seconds", "partitions_computed", "partitions_reused"}
        assert tally["partitions_computed"] > 0 == tally["partitions_reused"]
    assert "\nextract: 24/24 items" in done.err
    assert not {"\x1b", "\r"} & set(done.err)


def test_predictions_have_a_row_for_each_row_in_order(distrep, small, tmp_path):
    paths = [small.rows[20]["path"], "absent.npy", small.rows[0]["path"], small.rows[20]["path"]]
    write_manifest(tmp_path / "new.csv", [{"path": path} for path in paths])
    assert distrep("export", small.store, "--out", "model.npz").status == 0
    for model in (small.store, "model.npz"):
        done = distrep("predict", model, "new.csv", "--out", "out.csv")
        assert (done.status, done.out) == (0, "3 ok, 0 empty, 1 failed: out.csv\n")
        assert (tmp_path / "out.csv").read_text().startswith(COLUMNS)
        rows = read_csv("out.csv")
        assert [row["path"] for row in rows] == paths
        assert [row["status"] + row["label"] for row in rows] == [
            "okcat",
            "failed",
            "okant",
            "okcat",
        ]
        assert 0 <= float(rows[0]["x"]) < float(rows[0]["x"]) + float(rows[0]["width"]) <= 100


def test_labels_stay_text(distrep, tmp_path):
    labels = {"ant": "[bold]x[/red]", "bee": '=1+"2"', "cat": "é,猫"}
    rows = [row | {"label": labels[row["label"]]} for row in make_set(tmp_path, each=4)]
    write_manifest(tmp_path / "set.csv", rows)
    done = distrep("run", "set.csv", "--store", "run", *SET_SMALL, *HERE)
    assert "[bold]x[/red]" in done.out
    assert "é,猫" in done.out
    truths = [row["truth"] for row in read_csv("run/predictions.csv")]
    assert truths == [labels["ant"], "'" + labels["bee"], labels["cat"]]


def test_a_files_name_cannot_steer_the_terminal(distrep, small, tmp_path):
    (tmp_path / "\x1b[2J.npy").touch()
    assert "failed: \\x1b[2J.npy" in distrep("predict", small.store, ".", "--out", "out.csv").err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run SET --store new --set anchors.cuont=5", "did you mean anchors.count"),
        ("run SET --store new --set encode.grid=0", "encode.grid cannot be 0"),
        ("run SET --store new --recipe best", "neither a file nor one of"),
        ("run SET --store new --until lunch", "until must be one of"),
        ("run SET --store new --folds 1", "split.folds cannot be 1"),
        ("run SET --store new --folds groups", "no group to split by"),
        ("run SET --store new --folds 2 --update", "needs a single split"),
        ("run SET --store new --set source.classes=ant,elk", "no class 'elk'"),
        ("run SET --store new --set anchors.codebook=absent.npy", "absent.npy"),
        ("run SET --store new --workers -1", "0 or more"),
        ("run SET --store new --workers 1 --scheduler there", "choose one of"),
        ("run absent --store new", "absent: the path does not exist"),
        ("run SET --store mine.txt", "it is a file"),
        ("run SET --store .", "not a distrep store and not empty"),
        ("predict mine.txt SET --out new", "not a run or an exported model"),
        ("predict . SET --out new", "not a run or an exported model"),
        ("predict RUN absent --out new", "absent: the path does not exist"),
        ("predict RUN mine.txt --out mine.txt", "would be overwritten"),
        ("predict RUN SET --out .", "it is a folder"),
        ("status new", "not a distrep store"),
        ("verify .", "not a distrep store"),
        ("clean mine.txt", "not a distrep store"),
        ("export . --out new", "not a distrep store"),
    ],
)
def test_a_wrong_call_is_refused_before_anything_is_created(distrep, small, tmp_path, line, cause):
    (tmp_path / "mine.txt").write_text("mine")
    names = {"SET": small.manifest, "RUN": small.store}
    done = distrep(*(names.get(word, word) for word in line.split()))
    assert (done.status, done.out) == (2, "")
    assert cause in done.err
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"mine.txt": "mine"}


def test_a_failed_job_exits_with_1_and_status_says_why(distrep, small, tmp_path):
    write_manifest(tmp_path / "set.csv", [row | {"path": row["path"][1:]} for row in small.rows])
    done = distrep("run", "set.csv", "--store", "run", *HERE, "--json")
    assert (done.status, done.out) == (1, "")
    assert "failed at extract: 24 of 24 items failed" in distrep("status", "run").out
    assert "no trained model yet" in distrep("predict", "run", "set.csv", "--out", "out.csv").err
    assert distrep("predict", small.store, "set.csv", "--out", "out.csv").status == 1


def test_status_verify_and_clean(distrep, small, store):
    found = json.loads(distrep("status", store, "--json").out)
    assert (found["state"], found["summary"]["model_digest"]) == ("finished", small.digest)
    assert found["stages"]["encode"]["items_done"] == 24

    spare = shutil.copytree(next(store.glob("sample/*")), store / "sample" / ("0" * 32))
    assert "would remove" in distrep("clean", store, "--dry-run").out
    assert spare.exists()
    assert f"sample/{spare.name}" in distrep("clean", store).out
    assert not spare.exists()

    assert distrep("verify", store).status == 0
    min(store.glob("encode/*/*/values/c/0/0")).unlink()
    for said in ("is damaged", "is missing"):
        done = distrep("verify", store)
        assert done.status == 1
        assert said in done.err


def test_help_loads_nothing_heavy():
    done = call("distrep", "run", "--help", env=environment(PYTHONPROFILEIMPORTTIME=1))
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numba", "dask", "distributed", "zarr", "sklearn", "matplotlib"}


def test_predict_spares_a_runs_predictions_but_may_write_in_its_own_store(distrep, small):
    distrep("run", small.manifest, "--store", "run", *SET_SMALL)
    refused = distrep("predict", "run", small.folder, "--out", "run/predictions.csv")
    assert (refused.status, len(read_csv("run/predictions.csv"))) == (2, 6)
    for _ in range(2):
        kept = "--store", "kept", "--out", "kept/predictions.csv"
        assert distrep("predict", "run", small.folder, *kept).status == 0
