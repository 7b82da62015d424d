"""What the pipeline asks of a cluster, and the cluster of no workers that does it in process."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import psutil

from distrep.cluster.threads import one_blas_thread

R = TypeVar("R")

# Parts are held only if they fill at most this share of the memory. If not, each pass loads them.
HELD_SHARE = 0.4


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


class Loaded:
    """Numbered parts, loaded once."""

    def __init__(self, load: Callable[[Any], Any], parts: Mapping[int, Any]) -> None:
        self._loaded = {number: load(part) for number, part in parts.items()}

    def __getitem__(self, number: int) -> Any:
        return self._loaded[number]

    def __sizeof__(self) -> int:
        return sum(map(sys.getsizeof, self._loaded.values()))


@dataclass(frozen=True)
class Streamed:
    """Numbered parts, loaded whenever they are asked for."""

    load: Callable[[Any], Any]
    parts: Mapping[int, Any]

    def __getitem__(self, number: int) -> Any:
        return self.load(self.parts[number])


def over_parts(
    parts: Loaded | Streamed, task: Callable[..., R], arguments: Mapping[int, Any], shared: Any
) -> dict[int, R]:
    return {number: task(parts[number], each, shared) for number, each in arguments.items()}


class InProcess:
    """Runs tasks one after another, with BLAS on one thread as it is on a worker."""

    def map(
        self, task: Callable[..., R], parts: Sequence[Any], *shared: Any
    ) -> Iterator[tuple[int, R]]:
        for number, part in enumerate(parts):
            with one_blas_thread():
                result = task(part, *shared)
            yield number, result

    def hold(self, load: Callable[[Any], Any], parts: Sequence[Any], sizes: Sequence[int]) -> Held:
        fits = sum(sizes) <= HELD_SHARE * psutil.virtual_memory().total
        with one_blas_thread():
            return _HeldHere((Loaded if fits else Streamed)(load, dict(enumerate(parts))))

    def close(self) -> None:
        pass


class _HeldHere:
    def __init__(self, parts: Loaded | Streamed) -> None:
        self._parts = parts

    def map(
        self, task: Callable[..., R], arguments: Mapping[int, Any], shared: Any
    ) -> dict[int, R]:
        with one_blas_thread():
            return over_parts(self._parts, task, arguments, shared)
