"""Real workers that lack something. Each process has a `/proc/self/cwd` of its own, which stands
in for a folder that not every machine has mounted."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
from processes import require, running, until

import distrep
from distrep.cluster.choice import ClusterChoice
from distrep.cluster.connect import start_scheduler
from distrep.cluster.environment import PRIVATE_PAGES
from distrep.errors import DistrepError
from distrep.store.store import Store

HERE = Path("/proc/self/cwd")


@pytest.fixture
def only_here(tmp_path, monkeypatch, client):
    require(HERE.exists(), "Linux")
    monkeypatch.chdir(tmp_path)
    return HERE


@pytest.fixture
def empty_cluster():
    with ExitStack() as resources:
        yield start_scheduler(resources, 0, host="127.0.0.1")


@contextmanager
def worker(client, folder):
    """The cluster's only worker, which imports packages from its folder first."""
    command = sys.executable, "-m", "dask", "worker", client.scheduler.address, "--no-nanny"
    with running(*command, "--nthreads=1", *PRIVATE_PAGES, log=folder / "log", cwd=folder):
        until(client.nthreads, "the worker")
        yield
    until(lambda: not client.nthreads(), "the worker to leave")


def test_workers_that_cannot_see_the_source_stop_the_run(client, digits, only_here, tmp_path):
    shutil.copytree(digits.folder, only_here / "data")
    pairs = [(f"{only_here}/data/{path}", label) for path, (label, _) in digits.truth.items()]
    with pytest.raises(DistrepError, match=r"2 of 2 workers .* cannot read the source: /proc/self"):
        distrep.run(pairs, tmp_path / "run", client=client)
    assert not (tmp_path / "run/identify").exists()


def test_workers_that_cannot_see_the_store_stop_the_run(client, digits, only_here):
    with pytest.raises(DistrepError, match=r"cannot use the store: .* it is not there"):
        distrep.run(digits.manifest, only_here / "only-here", client=client)


def test_a_file_that_is_missing_everywhere_is_no_fault_of_the_workers(client, tmp_path):
    store = Store.create(tmp_path / "run")
    with closing(ClusterChoice(client).connect([f"{tmp_path}/absent.png"], store)) as cluster:
        assert dict(cluster.map(abs, [-1, -2])) == {0: 1, 1: 2}
    assert store.names("") == ["distrep.json"]


def test_no_workers_is_said_and_a_late_one_with_other_code_is_refused(
    empty_cluster, tmp_path, caplog
):
    same, other = tmp_path / "same", tmp_path / "other"
    same.mkdir()
    shutil.copytree(
        Path(distrep.__file__).parent, other / "distrep", ignore=lambda *_: ["__pycache__"]
    )
    with (other / "distrep/errors.py").open("a") as file:
        file.write("# patched\n")

    with ThreadPoolExecutor() as pool:
        connecting = pool.submit(ClusterChoice(empty_cluster).connect)
        until(lambda: "the cluster has no workers" in caplog.text, "the warning")
        with worker(empty_cluster, same):
            cluster = connecting.result()
            assert list(cluster.map(abs, [-1])) == [(0, 1)]
    with worker(empty_cluster, other):
        with pytest.raises(DistrepError, match=r"a worker on .* has distrep .* but the job has"):
            list(cluster.map(abs, [-1]))
        with pytest.raises(DistrepError, match=r"1 of 1 workers .* but the job has"):
            ClusterChoice(empty_cluster).connect()


def test_a_worker_without_distrep_is_named(empty_cluster, tmp_path):
    (tmp_path / "distrep.py").touch()
    with (
        worker(empty_cluster, tmp_path),
        pytest.raises(DistrepError, match="does not have distrep"),
    ):
        ClusterChoice(empty_cluster).connect()
