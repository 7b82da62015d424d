"""What the pipeline asks of a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

R = TypeVar("R")

# A task is tried again so often, unless its error is one of distrep's own.
RETRIES = 3
# Parts are held only if they fill at most this share of the memory. If not, each pass loads them.
HELD_SHARE = 0.4


class Held(ABC):
    """Loaded parts that stay where they are, for one pass after another."""

    @abstractmethod
    def map(
        self, task: Callable[..., R], arguments: Mapping[int, Any], shared: Any
    ) -> dict[int, R]:
        """`task(loaded part, its argument, shared)` for each part number in `arguments`."""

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

    def hold(self, load: Callable[[Any], Any], parts: Sequence[Any], sizes: Sequence[int]) -> Held:
        """Keep `load(part)` for each part. `sizes` are their bytes."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Streamed:
    """Numbered parts, loaded whenever they are asked for."""

    load: Callable[[Any], Any]
    parts: Mapping[int, Any]

    def __getitem__(self, number: int) -> Any:
        return self.load(self.parts[number])
