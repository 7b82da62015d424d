"""Starting a local Dask cluster, or joining one that is running."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from distrep.cluster.on_dask import OnDask
from distrep.errors import DistrepError, InputError

_MEMORY_PER_WORKER = 2**30
_LOCAL_CONFIG = {
    # The profiler's sampling takes the GIL from short tasks, and nobody is there to read it.
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.worker-ttl": "60s",
    "distributed.admin.large-graph-warning-threshold": "1TB",
    # Left alone, glibc returns each large array to the system, and faults the next one in anew.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**27,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
}


def borrow(client: Client) -> OnDask:
    if not isinstance(client, Client):
        raise InputError(f"client must be a distributed.Client, not {type(client).__name__}")
    return OnDask(client, ExitStack())


def join(address: str) -> OnDask:
    resources = ExitStack()
    try:
        return OnDask(resources.enter_context(Client(address, set_as_default=False)), resources)
    except ValueError as error:
        raise InputError(f"{address}: not a scheduler's address: {error}") from None
    except OSError as error:
        raise DistrepError(f"{address}: no scheduler answers there: {error}") from None


def start_local(workers: int | None) -> OnDask:
    """Whoever reaches a scheduler can run code on it, so everything listens on loopback only."""
    with ExitStack() as resources:
        resources.enter_context(dask.config.set(_LOCAL_CONFIG))
        resources.enter_context(_environment_restored())
        resources.enter_context(_main_script_hidden())
        cluster = LocalCluster(
            n_workers=workers or max(min(CPU_COUNT, MEMORY_LIMIT // _MEMORY_PER_WORKER), 1),
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        resources.enter_context(cluster)
        client = resources.enter_context(Client(cluster, set_as_default=False))
        return OnDask(client, resources.pop_all())


@contextmanager
def _environment_restored() -> Iterator[None]:
    """Dask sets its workers' thread limits in this process's environment."""
    before = os.environ.copy()
    try:
        yield
    finally:
        for name in dask.config.get("distributed.nanny.pre-spawn-environ"):
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def _main_script_hidden() -> Iterator[None]:
    """Keep spawned workers from running the user's script again, so that it needs no guard."""
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
