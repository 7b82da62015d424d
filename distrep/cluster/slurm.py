"""A cluster of SLURM jobs around a scheduler in this process.

dask-jobqueue writes the job script. Its own cluster does not replace a job that was cancelled or
ran out of time, so `_Jobs` keeps their number up.
"""

import logging
import os
import secrets
import shlex
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import dask
from dask_jobqueue.slurm import SLURMJob
from distributed import Client, Security
from distributed.utils import get_ip_interface

from distrep.cluster.cluster_file import Slurm, memory_bytes
from distrep.cluster.connect import start_scheduler
from distrep.cluster.environment import LOCAL_CONFIG, PRIVATE_PAGES, remote_environment
from distrep.cluster.on_dask import OnDask
from distrep.errors import DistrepError, InputError

logger = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5
# The controller is shared, so it is asked only while a job is missing, and less and less often.
_FIRST_PAUSE, _LONGEST_PAUSE = 2, 60
_STILLBORN_FORGIVEN = 2


def start_slurm(settings: Slurm) -> OnDask:
    """Returns once the first worker is there."""
    security = Security.temporary() if settings.tls else None
    with ExitStack() as resources:
        resources.enter_context(dask.config.set(LOCAL_CONFIG))
        client = start_scheduler(resources, 0, host=_host(settings), security=security)
        jobs = _Jobs(settings, client, remote_environment(security))
        resources.callback(jobs.cancel)
        while not jobs.tend():
            time.sleep(_LOOK_SECONDS)
        resources.enter_context(_tended(jobs))
        return OnDask(client, resources.pop_all())


def job_script(settings: Slurm, scheduler: str, name: str) -> str:
    """Workers are named after their job, which is how a job is known to have joined."""
    output = f'--output="{settings.log_folder}/%j.log"'
    return SLURMJob(
        scheduler,
        name="job-$SLURM_JOB_ID",
        job_name=name,
        cores=settings.cores,
        processes=settings.cores,
        memory=memory_bytes(settings.memory),
        job_mem=f"{-(-memory_bytes(settings.memory) // 2**20)}M",
        walltime=settings.walltime,
        queue=settings.partition,
        account=settings.account,
        interface=settings.interface,
        python=settings.python or shlex.quote(sys.executable),
        job_extra_directives=[output, "--no-requeue", *settings.directives],
        job_script_prologue=list(settings.prologue),
        worker_extra_args=PRIVATE_PAGES,
    ).job_script()


class _Jobs:
    def __init__(self, settings: Slurm, client: Client, environment: dict[str, str]) -> None:
        self._settings = settings
        self._client = client
        self._environment = environment
        self._name = f"distrep-{secrets.token_hex(4)}"
        self._script = job_script(settings, client.scheduler.address, self._name)
        self._live: set[str] = set()
        self._working: set[str] = set()
        self._ever_worked: set[str] = set()
        self._stillborn: list[str] = []
        self._pause, self._due = _FIRST_PAUSE, 0.0
        self._status = ""

    def tend(self) -> bool:
        """Submit a job for each that has ended. Returns whether any has a worker."""
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        names = (str(worker["name"]).split("-") for worker in workers)
        working = {name[1] for name in names if name[0] == "job"}
        changed, self._working = working != self._working, working
        if working - self._ever_worked:
            self._ever_worked |= working
            self._stillborn.clear()
        if changed:
            self._pause, self._due = _FIRST_PAUSE, 0.0
        if changed or (len(working) < self._settings.jobs and time.monotonic() >= self._due):
            self._due = time.monotonic() + self._pause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)
            self._replenish()
        return bool(working)

    def cancel(self) -> None:
        with suppress(DistrepError):
            self._call("scancel", "--me", f"--name={self._name}")

    def _replenish(self) -> None:
        listed = self._call("squeue", "--me", f"--name={self._name}", "-h", "-o", "%i|%T|%r")
        queue = {job: rest for job, *rest in (line.split("|") for line in listed.splitlines())}
        live = {job for job, (state, _) in queue.items() if state != "COMPLETING"}
        if ended := sorted(self._live - live):
            logger.info("SLURM: job %s ended", ", ".join(ended))
        self._stillborn += [job for job in ended if job not in self._ever_worked]
        self._live = live
        if len(self._stillborn) > self._settings.jobs + _STILLBORN_FORGIVEN:
            failed, self._stillborn = self._stillborn, []
            raise DistrepError(
                f"SLURM: {len(failed)} jobs in a row ended before their workers joined. "
                + self._last_words(failed[-1])
            )
        while len(self._live) < self._settings.jobs:
            self._live.add(self._submit())
        self._report(
            Counter(
                queue[job][1] if job in queue and queue[job][0] == "PENDING" else "None"
                for job in self._live - self._working
            )
        )

    def _submit(self) -> str:
        try:
            self._settings.log_folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"slurm.logs: {error}") from None
        answer = self._call("sbatch", "--parsable", "--export=ALL", script=self._script)
        return answer.strip().partition(";")[0]

    def _report(self, reasons: Counter[str]) -> None:
        status = f"SLURM: {len(self._live & self._working)} of {self._settings.jobs} jobs working"
        for reason, count in sorted(reasons.items()):
            status += f", {count} waiting" + ("" if reason == "None" else f" ({reason})")
        if status != self._status:
            self._status = status
            logger.info("%s", status)

    def _last_words(self, job: str) -> str:
        log = self._settings.log_folder / f"{job}.log"
        try:
            return f"{log} ends: {log.read_text(errors='replace').strip().splitlines()[-1]}"
        except (OSError, IndexError):
            return f"Job {job} wrote nothing to {log}"

    def _call(self, *command: str, script: str = "") -> str:
        done = subprocess.run(
            command,
            input=script,
            env=os.environ | self._environment,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise DistrepError(" ".join(done.stderr.split()) or f"{command[0]} failed")
        return done.stdout


@contextmanager
def _tended(jobs: _Jobs) -> Iterator[None]:
    """Once work has begun, a controller or a node that is down for a while is waited for."""
    stopped = threading.Event()

    def tend() -> None:
        while not stopped.wait(_LOOK_SECONDS):
            try:
                jobs.tend()
            except (DistrepError, OSError) as error:
                logger.warning("%s. Trying again", error)

    thread = threading.Thread(target=tend, name="SLURM jobs", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def _host(settings: Slurm) -> str:
    """The scheduler listens on one address only: that of the interface, or else of this host."""
    try:
        if settings.interface:
            return get_ip_interface(settings.interface)
        address = socket.gethostbyname(socket.gethostname())
    except (ValueError, OSError) as error:
        raise InputError(f"slurm.interface: {error}") from None
    if address.startswith("127."):
        logger.warning("other nodes cannot reach this one at %s: set slurm.interface", address)
    return address
