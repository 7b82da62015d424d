"""From a user's options to a cluster. Nothing starts, or is imported, until there is work."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

from distrep.cluster.base import Cluster, Held
from distrep.cluster.cluster_file import Kubernetes, Slurm, read_cluster_file
from distrep.cluster.in_process import InProcess, cores
from distrep.cluster.packs import Load
from distrep.errors import InputError

if TYPE_CHECKING:
    from distrep.cluster.on_dask import OnDask
    from distrep.store.store import Store

R = TypeVar("R")

# Threads start at once, and processes take seconds. But threads share the interpreter's lock, which
# costs more the more items and cores there are. This bounds items x (cores - 1).
_SUITS_THREADS = 5000


@dataclass(frozen=True)
class ClusterChoice:
    """At most one of these. With none, each core here gets a worker, or for a small job a thread.

    Attributes
    ----------
    client : a `distributed.Client`, which is left open
    workers : the size of a local cluster; 0 works in this process
    scheduler : the address of a running scheduler
    cluster : a TOML file that describes a cluster to start
    """

    client: Any = None
    workers: int | None = None
    scheduler: str | None = None
    cluster: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        if len(self.given) > 1:
            raise InputError(f"choose one of {' and '.join(self.given)}")
        if self.workers is not None and self.workers < 0:
            raise InputError(f"workers must be 0 or more, not {self.workers}")
        self.described()

    @property
    def given(self) -> list[str]:
        return [name for name, value in vars(self).items() if value is not None]

    @property
    def is_local(self) -> bool:
        return self.given in ([], ["workers"])

    def described(self) -> Slurm | Kubernetes | None:
        return None if self.cluster is None else read_cluster_file(self.cluster)

    def connect(self, urls: Sequence[str] = (), store: "Store | None" = None) -> Cluster:
        """Workers that may be elsewhere must show that they reach the files and the store."""
        if self.workers == 0:
            return InProcess()
        if not self.given and len(urls) * (cores() - 1) <= _SUITS_THREADS:
            return InProcess(cores())
        if self.is_local:
            return self.on_dask()
        from distrep.cluster.preflight import Checked, Needs, check_workers

        with ExitStack() as unless_fit:
            dask, needs = unless_fit.enter_context(closing(self.on_dask())), Needs.of(urls, store)
            check_workers(dask, needs)
            unless_fit.pop_all()
            return Checked(dask, needs)

    def on_dask(self) -> "OnDask":
        from distrep.cluster import connect

        match self.described():
            case Slurm() as settings:
                from distrep.cluster.slurm import start_slurm

                return start_slurm(settings)
            case Kubernetes() as settings:
                from distrep.cluster.kubernetes import start_kubernetes

                return start_kubernetes(settings)
        if self.client is not None:
            return connect.borrow(self.client)
        if self.scheduler is not None:
            return connect.join(self.scheduler)
        return connect.start_local(self.workers)


class OnDemand:
    """A cluster that is connected to when the first task needs it.

    `urls` has each item's file, and `store` is where tasks will write.
    """

    def __init__(
        self, choice: ClusterChoice, urls: Sequence[str] = (), store: "Store | None" = None
    ) -> None:
        self._connect = partial(choice.connect, urls, store)

    @cached_property
    def _cluster(self) -> Cluster:
        return self._connect()

    def map(
        self, task: Callable[..., R], parts: Sequence[Any], *shared: Any
    ) -> Iterator[tuple[int, R]]:
        return self._cluster.map(task, parts, *shared) if parts else iter(())

    def hold(self, load: Load, parts: Sequence[Any], sizes: Sequence[int]) -> Held:
        return self._cluster.hold(load, parts, sizes)

    def close(self) -> None:
        if cluster := vars(self).pop("_cluster", None):
            cluster.close()
