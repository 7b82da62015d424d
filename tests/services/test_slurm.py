"""`--cluster` and the supplied job, on a real SLURM of one node."""

import json
import os
import re
import secrets
import shutil
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from processes import (
    DEPLOY,
    call,
    environment,
    free_ports,
    require,
    require_programs,
    running,
    until,
)

from distrep.cluster.choice import ClusterChoice

pytestmark = pytest.mark.services

CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket,cred_expire=5
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
KillWait=10
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=main Nodes=node Default=YES State=UP
"""


def queue(*options):
    return call("squeue", "--noheader", *options).stdout.split()


@pytest.fixture(scope="module")
def controller():
    require_programs("munged", "slurmctld", "slurmd", "sbatch")
    require(os.geteuid() == 0, "root, to start SLURM")
    with ExitStack() as stack:
        # pytest's own folders are too deep for a socket.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, ports=free_ports(2)))
        (folder / "munge.key-file").write_bytes(secrets.token_bytes(64))
        stack.enter_context(pytest.MonkeyPatch.context()).setenv(
            "SLURM_CONF", str(folder / "slurm.conf")
        )
        files = (
            f"--{name}={folder}/munge.{name}"
            for name in ("socket", "key-file", "seed-file", "pid-file")
        )
        stack.enter_context(
            running("munged", "--foreground", "--force", *files, log=folder / "log")
        )
        until((folder / "munge.socket").exists, "munge")
        stack.enter_context(running("slurmctld", "-D", log=folder / "log"))
        stack.enter_context(running("slurmd", "-D", "-N", "node", log=folder / "log"))
        until(lambda: "idle" in call("sinfo", check=False).stdout, "the node")
        yield


@pytest.fixture
def cluster_file(controller, tmp_path):
    def write(*lines, jobs=1, cores=1):
        settings = f'jobs = {jobs}\ncores = {cores}\nmemory = "{2 * cores}GB"\ninterface = "lo"'
        path = tmp_path / "cluster.toml"
        path.write_text("\n".join(["[slurm]", settings, f'logs = "{tmp_path}/the logs"', *lines]))
        return path

    yield write
    call("scancel", "--me")
    until(lambda: not queue(), "the queue to empty")


def test_a_run_outlasts_a_cancelled_job_and_shows_a_queued_one(
    cluster_file, digits, undisturbed, tmp_path
):
    # The node has room for one such job, so the other waits.
    file = cluster_file('directives = ["--cpus-per-task=3"]', jobs=2, cores=2)
    log, store = tmp_path / "log", tmp_path / "run"
    with running(
        "distrep", "run", digits.manifest, "--store", store, "--cluster", file, log=log
    ) as job:
        until(lambda: "extract:" in log.read_text() or job.poll() is not None, "extraction")
        [first] = queue("--states=RUNNING", "--format=%i")
        call("scancel", first)
        assert job.wait(120) == 0, log.read_text()
    assert json.loads((store / "run.json").read_text())["summary"]["model_digest"] == undisturbed
    assert "1 of 2 jobs working, 1 waiting (Resources)" in log.read_text()
    assert f"job {first} ended" in log.read_text()
    assert not queue("--states=PENDING,RUNNING")


def test_a_job_that_reaches_its_wall_time_is_replaced_over_tls(cluster_file):
    with closing(ClusterChoice(cluster=cluster_file()).on_dask()) as cluster:
        [(address, first)] = cluster.workers().items()
        assert address.startswith("tls://127.0.0.1:")
        job = first["name"].removeprefix("job-")
        call("scontrol", "update", f"JobId={job}", "EndTime=now+1")
        until(lambda: set(cluster.client.nthreads()) - {address}, "another worker")
        assert queue(f"--job={job}", "--states=all", "--format=%T") == ["TIMEOUT"]
        assert list(cluster.map(abs, [-3])) == [(0, 3)]


def test_the_supplied_job_resumes_when_requeued(cluster_file, digits, undisturbed, tmp_path):
    shutil.copy(DEPLOY / "slurm/job.sbatch", tmp_path)
    arguments = digits.manifest, "--store", "run", "--cluster", cluster_file(), "--json"
    job = call("sbatch", "--parsable", "job.sbatch", *arguments, cwd=tmp_path).stdout.strip()
    log = tmp_path / f"distrep-{job}.log"

    def state():
        return queue(f"--job={job}", "--states=all", "--format=%T")[0]

    until(lambda: log.exists() and "sample:" in log.read_text(), "extraction to finish")
    call("scancel", "--batch", "--signal=USR1", job)  # as SLURM does before the wall time
    until(lambda: state() == "PENDING", "the job to requeue itself")
    assert set(queue("--states=PENDING,RUNNING", "--format=%i")) == {job}
    until(lambda: state() in ("COMPLETED", "FAILED"), "the job to end")

    assert state() == "COMPLETED", log.read_text()
    summary = json.loads(re.search(r"^{.*", log.read_text(), re.MULTILINE)[0])
    assert summary["model_digest"] == undisturbed
    assert summary["stages"]["extract"]["partitions_computed"] == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('partition = "absent"', "invalid partition"),
        ('prologue = ["echo no such module; exit 1"]', "log ends: no such module"),
    ],
)
def test_jobs_that_cannot_start_end_the_run(cluster_file, digits, tmp_path, line, message):
    job = (
        "run",
        digits.manifest,
        "--store",
        tmp_path / "run",
        "--cluster",
        cluster_file(line, jobs=3),
    )
    done = call("distrep", *job, env=environment(), check=False)
    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert not queue("--states=PENDING,RUNNING")
