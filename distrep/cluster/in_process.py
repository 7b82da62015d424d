"""The cluster of no workers, which runs the same tasks in this process."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from typing import Any, TypeVar

from distrep.cluster.base import RETRIES, Held
from distrep.cluster.isolation import dismiss_idle
from distrep.cluster.packs import APART, HELD_SHARE, PACK_BYTES, Load, Pack, Streamed, deal
from distrep.cluster.threads import one_blas_thread
from distrep.errors import DistrepError

R = TypeVar("R")

_ALWAYS_FITTING_BYTES = 2**28


def cores() -> int:
    """Those that this process may use."""
    from dask.system import CPU_COUNT

    return CPU_COUNT


def fits_here(nbytes: int, share: float = 1) -> bool:
    """Whether so many bytes are within a share of the memory that this process may use."""
    if nbytes <= _ALWAYS_FITTING_BYTES:
        return True
    from distributed.system import MEMORY_LIMIT  # It allows for containers, but is slow to import.

    return nbytes <= share * MEMORY_LIMIT


class InProcess:
    """Runs tasks on so many threads, which kernels and decoders keep busy side by side."""

    def __init__(self, threads: int = 1) -> None:
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads, "distrep") if threads > 1 else None
        self._closed = False

    def map(
        self, task: Callable[..., R], parts: Sequence[Any], *shared: Any
    ) -> Iterator[tuple[int, R]]:
        attempts = [partial(self._attempt, task, part, *shared) for part in parts]
        if self._pool is None or len(parts) == 1:
            yield from enumerate(attempt() for attempt in attempts)
            return
        waiting = {self._pool.submit(attempt): number for number, attempt in enumerate(attempts)}
        try:
            for future in as_completed(waiting):
                yield waiting.pop(future), future.result()
        finally:
            for future in waiting:
                future.cancel()

    def hold(self, load: Load, parts: Sequence[Any], sizes: Sequence[int]) -> Held:
        fits = fits_here(sum(sizes), HELD_SHARE)
        shares = deal(sizes, self._threads, PACK_BYTES if fits else APART)
        packs = [pack for share in shares for pack in share]
        contents = [[parts[number] for number in pack] for pack in packs]
        if fits:
            return _HeldHere(self, packs, dict(self.map(load, contents)))
        return _HeldHere(self, packs, Streamed(load, dict(enumerate(contents))))

    def close(self) -> None:
        """Queued tasks fail, and are not cancelled, so that a thread that waits for one wakes."""
        self._closed = True
        if self._pool:
            self._pool.shutdown(wait=False)
            dismiss_idle(but=1)

    def _attempt(self, task: Callable[..., R], *arguments: Any, retries: int = RETRIES) -> R:
        """As on a worker: with BLAS on one thread, and again after an error that may pass."""
        if self._closed:
            raise DistrepError("the job has ended")
        try:
            with one_blas_thread():
                return task(*arguments)
        except Exception as error:
            if isinstance(error, DistrepError) or not retries:
                raise
        return self._attempt(task, *arguments, retries=retries - 1)


class _HeldHere(Held):
    def __init__(
        self, cluster: InProcess, packs: list[Pack], loaded: dict[int, Any] | Streamed
    ) -> None:
        self._cluster = cluster
        self._packs = packs
        self._loaded = loaded

    def packs(self) -> list[Pack]:
        return self._packs

    def map(
        self, task: Callable[..., R], arguments: Mapping[int, Any], shared: Any
    ) -> dict[int, R]:
        numbers = list(arguments)
        found = self._cluster.map(lambda n: task(self._loaded[n], arguments[n], shared), numbers)
        return {numbers[at]: result for at, result in found}
