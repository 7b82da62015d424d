"""Workers that die, freeze or come late, and files that take their decoder down."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from making_clusters import processes, signal_a_worker, threads
from making_sets import STAGES, At, make_set, run, write_item
from processes import until

import distrep
from distrep import DistrepError, api
from distrep.cluster.in_process import InProcess
from distrep.pipeline import upkeep
from distrep.pipeline.job import Job


@pytest.fixture
def fragile():
    """New for each test: on a busy machine, Dask may fail to replace a frozen worker."""
    with processes(2) as client:
        yield client


@pytest.mark.slow
@pytest.mark.parametrize("harm", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
@pytest.mark.parametrize("stage", STAGES)
def test_a_worker_is_lost(small, tmp_path, fragile, stage, harm):
    before = set(fragile.nthreads())
    moment = At(stage, lambda: signal_a_worker(fragile, harm), 3 if stage == "train" else 1)
    done = run(small.manifest, tmp_path, client=fragile, progress=moment)
    assert moment.acted
    assert (done.model_digest, done.predictions) == (small.digest, small.done.predictions)
    until(lambda: before - set(fragile.nthreads()), "the worker to be dropped")


@pytest.mark.parametrize("stage", ["extract", "train"])
def test_a_worker_joins(small, tmp_path, stage):
    def grow():
        client.cluster.scale(2)
        client.wait_for_workers(2)

    with threads(threads_each=1) as client:
        done = run(small.manifest, tmp_path, client=client, progress=At(stage, grow))
        assert client.cluster.workers[1].state.executed_count > 10
    assert done.model_digest == small.digest


@pytest.mark.slow
def test_files_that_crash_or_hang_their_decoder_are_set_aside(small, tmp_path, client):
    def extractor(path):
        if path.endswith("crashes/0.npz"):
            os.kill(os.getpid(), signal.SIGKILL)
        if path.endswith("hangs/0.npz"):
            time.sleep(600)
        return tuple(np.load(path).values())

    bad = make_set(tmp_path / "set", each=1, classes=["a", "b", "c", "crashes", "hangs"])[3:]
    options = {"settings": {"features.timeout": 3}, "extractor": extractor, "client": client}
    workers = client.nthreads()
    done = run([row | {"label": "ant"} for row in bad] + small.rows, tmp_path / "a", **options)
    assert [problem.reason for problem in done.summary.problems] == [
        "reading it crashed the decoder (exit status -9)",
        "reading it took over 3 seconds",
    ]
    assert done.model_digest == run(small.rows, tmp_path / "b", **options).model_digest
    assert client.nthreads() == workers


@pytest.mark.parametrize("other", [{}, {"seed": 1}], ids=["the same job", "another job"])
def test_two_runs_at_once(small, tmp_path, other):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda each: run(small.manifest, tmp_path, each), [{}, other])
    assert first.model_digest == small.digest
    assert (second.model_digest == small.digest) == (not other)
    for each in upkeep.leftovers(first.store):
        first.store.remove(each.name)
    assert upkeep.verify(Job(first.store, InProcess()))[1] == []
    assert distrep.load(tmp_path).digest in (first.model_digest, second.model_digest)


def test_a_run_keeps_its_own_results_when_another_ends_just_after(small, tmp_path, monkeypatch):
    def then_another(*arguments):
        monkeypatch.undo()
        summary = api.run_job(*arguments)
        assert run(small.manifest, tmp_path, {"seed": 1}).model_digest != small.digest
        return summary

    monkeypatch.setattr(api, "run_job", then_another)
    assert run(small.manifest, tmp_path).model.digest == small.digest


def test_a_file_that_changes_while_it_is_read_is_not_stored_as_the_old_one(tmp_path):
    rows = make_set(tmp_path / "set", each=4)
    edit = At("identify", lambda: write_item(Path(rows[0]["path"]), 0, 777))
    with pytest.raises(DistrepError, match=r"ant/0\.npz: it changed during the job"):
        run(rows, tmp_path / "a", progress=edit)
    write_item(Path(rows[0]["path"]), 0, 0)
    assert run(rows, tmp_path / "a").model_digest == run(rows, tmp_path / "b").model_digest
