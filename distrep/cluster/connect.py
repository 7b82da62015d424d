"""Starting a local Dask cluster, or joining one that is running."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from typing import Any
from urllib.parse import urlsplit

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Security
from distributed.system import MEMORY_LIMIT

from distrep.cluster.environment import LOCAL_CONFIG
from distrep.cluster.on_dask import OnDask
from distrep.errors import DistrepError, InputError

logger = logging.getLogger(__name__)

_MEMORY_PER_WORKER = 2**30
_LOOPBACK = re.compile(r"localhost|127[\d.]+|::1")


def borrow(client: Client) -> OnDask:
    if not isinstance(client, Client):
        raise InputError(f"client must be a distributed.Client, not {type(client).__name__}")
    return OnDask(client, ExitStack())


def join(address: str) -> OnDask:
    """A `tls://` address takes its certificates from Dask's configuration."""
    resources = ExitStack()
    try:
        place = urlsplit(address if "://" in address else f"tcp://{address}")
        if place.scheme == "tls":
            _check_certificates(address)
        client = resources.enter_context(Client(address, set_as_default=False))
    except InputError:
        raise
    except (ValueError, RuntimeError) as error:
        raise InputError(f"{address}: not a scheduler's address: {error}") from None
    except OSError as error:
        raise DistrepError(
            f"{address}: no scheduler answers there, or it refused this client "
            f"({error.__cause__ or error})"
        ) from None
    if place.scheme == "tcp" and not _LOOPBACK.fullmatch(place.hostname or ""):
        logger.warning("%s has no TLS: whoever reaches it can run code on its workers", address)
    return OnDask(client, resources)


def start_local(workers: int | None) -> OnDask:
    """Whoever reaches a scheduler can run code on it, so everything listens on loopback only."""
    with ExitStack() as resources:
        resources.enter_context(dask.config.set(LOCAL_CONFIG))
        resources.enter_context(_environment_restored())
        resources.enter_context(_main_script_hidden())
        client = start_scheduler(resources, workers or local_size(), host="127.0.0.1")
        return OnDask(client, resources.pop_all())


def local_size() -> int:
    return max(min(CPU_COUNT, MEMORY_LIMIT // _MEMORY_PER_WORKER), 1)


def start_scheduler(resources: ExitStack, workers: int, **listening: Any) -> Client:
    """A scheduler in this process, with so many workers on this machine."""
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
        **listening,
    )
    resources.enter_context(cluster)
    # The scheduler is here, so what it can reach the client can, without a copy in between.
    return resources.enter_context(Client(cluster, set_as_default=False, direct_to_workers=True))


def _check_certificates(address: str) -> None:
    try:
        context = Security().get_connection_args("client")["ssl_context"]
    except OSError as error:
        raise InputError(f"{address}: Dask's certificates cannot be loaded: {error}") from None
    if context is None:
        raise InputError(
            f"{address}: it needs a certificate: set DASK_CONFIG to the cluster's file, "
            "or distributed.comm.tls in Dask's configuration"
        )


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
