"""What the pipeline asks of a cluster, and the cluster of no workers that does it in process."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from threadpoolctl import threadpool_limits

R = TypeVar("R")


class Held(Protocol):
    """Loaded parts that stay where they are, for one pass after another."""

    def map(
        self, task: Callable[..., R], arguments: Mapping[int, Any], shared: Any
    ) -> dict[int, R]:
        """`task(loaded part, its argument, shared)` for each part number in `arguments`."""


class Cluster(Protocol):
    def map(
        self, task: Callable[..., R], parts: Sequence[Any], *shared: Any
    ) -> Iterator[tuple[int, R]]:
        """(number, `task(part, *shared)`) for each part, in the order in which they finish."""

    def hold(self, load: Callable[[Any], Any], parts: Sequence[Any], sizes: Sequence[int]) -> Held:
        """Keep `load(part)` for each part. `sizes` are their bytes."""

    def close(self) -> None: ...


class InProcess:
    """Runs tasks one after another, with BLAS on one thread as it is on a worker."""

    def map(
        self, task: Callable[..., R], parts: Sequence[Any], *shared: Any
    ) -> Iterator[tuple[int, R]]:
        with threadpool_limits(1):
            for number, part in enumerate(parts):
                yield number, task(part, *shared)

    def hold(self, load: Callable[[Any], Any], parts: Sequence[Any], sizes: Sequence[int]) -> Held:
        return _HeldHere([load(part) for part in parts])

    def close(self) -> None:
        pass


class _HeldHere:
    def __init__(self, loaded: list[Any]) -> None:
        self._loaded = loaded

    def map(
        self, task: Callable[..., R], arguments: Mapping[int, Any], shared: Any
    ) -> dict[int, R]:
        return {n: task(self._loaded[n], argument, shared) for n, argument in arguments.items()}
