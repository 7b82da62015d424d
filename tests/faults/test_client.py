"""The process that runs the job is stopped or killed."""

import os
import signal
import sys
from pathlib import Path

import psutil
import pytest
from making_clusters import is_alive
from making_sets import SET_SMALL, SMALL, At, computed, run
from processes import call, running, until

from distrep.pipeline import upkeep
from distrep.store.store import Store


@pytest.mark.parametrize("rounds", [4, pytest.param(-2, marks=pytest.mark.slow)])
def test_a_killed_client_resumes_from_the_solvers_checkpoint(small, tmp_path, rounds):
    total = small.done.summary.training["rounds"]
    rounds %= total
    script = f"""
import os, sys
sys.path.append("{Path(__file__).parents[1]}")
from making_sets import At, run
from distrep.pipeline.train import linear
linear._CHECKPOINT_SECONDS = 0
moment = At("train", lambda: os.kill(os.getpid(), 9), {rounds})
run("{small.manifest}", "{tmp_path}", progress=moment)
"""
    assert call(sys.executable, "-c", script, check=False).returncode == -signal.SIGKILL
    store = Store.open(tmp_path)
    assert (upkeep.status(store).state, upkeep.leftovers(store)) == ("killed", [])

    counter = At("train", None, reports=0)
    done = run(small.manifest, tmp_path, progress=counter)
    assert (done.model_digest, computed(done)) == (small.digest, {"train", "predict"})
    assert -counter.left == total - (rounds - 1)
    assert not list(tmp_path.glob("train/*/fit-*"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("send", "number"),
    [
        (os.killpg, signal.SIGINT),
        (os.kill, signal.SIGTERM),
        (os.killpg, signal.SIGTERM),
        (os.kill, signal.SIGKILL),
    ],
    ids=["Ctrl-C", "SIGTERM", "SIGTERM to all", "SIGKILL"],
)
@pytest.mark.parametrize("workers", [[], ["--workers", 1]], ids=["threads", "a worker"])
def test_a_stopped_command_leaves_no_traceback_and_no_process(
    small, tmp_path, send, number, workers
):
    (tmp_path / "slow.py").write_text(f"""
import pathlib, time, numpy
def describe(path):
    if path.endswith("bee/0.npz") and not pathlib.Path("{tmp_path}/reached").exists():
        pathlib.Path("{tmp_path}/reached").touch()
        time.sleep(600)
    return tuple(numpy.load(path).values())
""")
    settings = {"features.extractor": f"{tmp_path}/slow.py:describe"}
    command = ["distrep", "run", small.manifest, "--store", tmp_path / "run", *SET_SMALL]
    command += ["--set", f"features.extractor={settings['features.extractor']}"]
    with running(*command, *workers, log=tmp_path / "log") as job:
        until((tmp_path / "reached").exists, "the slow file")
        family = psutil.Process(job.pid).children(recursive=True)
        send(job.pid, number)
        assert job.wait(60) == (-9 if number == signal.SIGKILL else 130)
        until(lambda: not any(map(is_alive, family)), "its processes to end", 60)
    log = (tmp_path / "log").read_text()
    assert "Traceback" not in log
    assert number == signal.SIGKILL or log.endswith("the same command resumes\n")
    assert run(small.manifest, tmp_path / "run", settings).predictions == small.done.predictions


def test_an_interrupted_prediction_is_stopped_and_not_killed(small, tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        small.done.model.predict(small.folder, store=tmp_path, progress=At("predict", interrupt))
    assert upkeep.status(Store.open(tmp_path)).state == "stopped"


@pytest.mark.slow
def test_a_script_needs_no_main_guard(small, tmp_path):
    (tmp_path / "script.py").write_text(f"""
import distrep
print("once")
print(distrep.run("{small.manifest}", "{tmp_path}/run", settings={SMALL}, workers=1).model_digest)
""")
    done = call(sys.executable, tmp_path / "script.py")
    assert (done.stdout.split(), done.stderr) == (["once", small.digest], "")
