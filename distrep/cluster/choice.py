"""From a user's options to a cluster. Nothing starts, or is imported, until there is work."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from distrep.cluster.base import Cluster, Held, InProcess
from distrep.errors import InputError

R = TypeVar("R")


@dataclass(frozen=True)
class ClusterChoice:
    """At most one of these. With none, a local cluster has a worker for each core.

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

    @property
    def given(self) -> list[str]:
        return [name for name, value in vars(self).items() if value is not None]

    def or_in_process(self) -> "ClusterChoice":
        """For a job too small to be worth starting a cluster that nobody asked for."""
        return self if self.given else ClusterChoice(workers=0)

    def connect(self) -> Cluster:
        if self.workers == 0:
            return InProcess()
        from distrep.cluster import connect

        if self.client is not None:
            return connect.borrow(self.client)
        if self.scheduler is not None:
            return connect.join(self.scheduler)
        return connect.start_local(self.workers)


class OnDemand:
    """A cluster that is connected to when the first task needs it."""

    def __init__(self, choice: ClusterChoice) -> None:
        self._choice = choice

    @cached_property
    def _cluster(self) -> Cluster:
        return self._choice.connect()

    def map(
        self, task: Callable[..., R], parts: Sequence[Any], *shared: Any
    ) -> Iterator[tuple[int, R]]:
        return self._cluster.map(task, parts, *shared) if parts else iter(())

    def hold(self, load: Callable[[Any], Any], parts: Sequence[Any], sizes: Sequence[int]) -> Held:
        return self._cluster.hold(load, parts, sizes)

    def close(self) -> None:
        if cluster := vars(self).pop("_cluster", None):
            cluster.close()
