"""What the pipeline asks of a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from distrep.cluster.packs import Load, Pack

R = TypeVar("R")

# A task is tried again so often, unless its error is one of distrep's own.
RETRIES = 3


class Held(ABC):
    """Loaded parts that stay where they are, for one pass after another."""

    @abstractmethod
    def packs(self) -> Sequence[Pack]:
        """Which parts are loaded together. Ask before each pass: a change of workers changes it."""

    @abstractmethod
    def map(
        self, task: Callable[..., R], arguments: Mapping[int, Any], shared: Any
    ) -> dict[int, R]:
        """`task(loaded pack, its argument, shared)` for each pack's number in `arguments`."""

    def ahead(self, steps: Iterator[R]) -> Iterator[R]:
        """Take each of `steps`, which call `map`, while the caller works on the one before."""
        thread = ThreadPoolExecutor(1, "distrep")
        try:
            coming = thread.submit(lambda: next(steps, None))
            while (step := coming.result()) is not None:
                coming = thread.submit(lambda: next(steps, None))
                yield step
        finally:
            thread.shutdown(wait=False)


class Cluster(Protocol):
    def map(
        self, task: Callable[..., R], parts: Sequence[Any], *shared: Any
    ) -> Iterator[tuple[int, R]]:
        """(number, `task(part, *shared)`) for each part, in the order in which they finish."""

    def hold(self, load: Load, parts: Sequence[Any], sizes: Sequence[int]) -> Held:
        """Keep the parts, in packs that `load` makes from lists of them. `sizes` are bytes."""

    def close(self) -> None: ...
