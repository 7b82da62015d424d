"""Real Dask clusters on loopback, set up as users might set up their own."""

import logging
import os
import signal
from contextlib import contextmanager

import dask
import psutil
from distributed import Client, LocalCluster

_LOOPBACK = {
    "host": "127.0.0.1",
    "protocol": "tcp",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "silence_logs": logging.CRITICAL,
}
# Workers only declare their memory limit, so that a tiny one does not stop them.
_UNMANAGED = {f"distributed.worker.memory.{key}": False for key in ("target", "spill", "pause")}


@contextmanager
def threads(workers=1, threads_each=3, memory_limit=0):
    options = {"n_workers": workers, "threads_per_worker": threads_each, "processes": False}
    with (
        dask.config.set(_UNMANAGED),
        LocalCluster(memory_limit=memory_limit, **options, **_LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def processes(workers, silence="5s"):
    """A worker that is silent for this long is replaced."""
    with (
        dask.config.set({"distributed.scheduler.worker-ttl": silence}),
        LocalCluster(n_workers=workers, threads_per_worker=1, **_LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def signal_a_worker(client, number=signal.SIGKILL):
    """Of a cluster that this process started: the one with the most tasks, then the most data."""
    known = client.cluster.scheduler.workers
    busiest = max(list(known.values()), key=lambda each: (len(each.processing), each.nbytes))
    os.kill(client.cluster.workers[busiest.name].pid, number)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
