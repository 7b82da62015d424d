"""Mapping over partitions on Dask. Placement, retries and spilling stay Dask's job."""

import logging
import math
import queue
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, TypeVar

from distributed import Client, Future, KilledWorker
from distributed.client import FutureCancelledError

from distrep.errors import DistrepError

logger = logging.getLogger(__name__)
R = TypeVar("R")

_RETRIES = 3
_POLL_SECONDS = 3
# A running task pins its bundle, so this bounds what Dask cannot spill.
_BUNDLE_BYTES = 2**27
# Parts are held only if they fill at most this share of the workers' memory.
_HELD_SHARE = 0.4


class OnDask:
    def __init__(self, client: Client, resources: ExitStack) -> None:
        self.client = client
        self._resources = resources

    def map(
        self, task: Callable[..., R], parts: Sequence[Any], *shared: Any
    ) -> Iterator[tuple[int, R]]:
        common = [self.share(value) for value in shared]
        return self.results([self.submit(task, part, *common) for part in parts])

    def hold(
        self, load: Callable[[Any], Any], parts: Sequence[Any], sizes: Sequence[int]
    ) -> "HeldOnDask":
        return HeldOnDask(self, load, parts, sum(sizes))

    def close(self) -> None:
        self._resources.close()

    def share(self, value: Any) -> Future:
        """Send a value once. Scattered data would die with its worker, but a task is run again."""
        return self.submit(_itself, value)

    def submit(
        self, task: Callable[..., Any], *arguments: Any, worker: str | None = None
    ) -> Future:
        """Each call has a new key, because a live key would return its old result."""
        wrapped = (each if isinstance(each, Future) else _Value(each) for each in arguments)
        placement = {"workers": [worker], "allow_other_workers": True} if worker else {}
        return self.client.submit(
            _attempt, task, *wrapped, pure=False, retries=_RETRIES, **placement
        )

    def results(self, futures: list[Future]) -> Iterator[tuple[int, Any]]:
        """Each result as it arrives. When the caller stops, the rest are cancelled."""
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        waiting = {future: number for number, future in enumerate(futures)}
        for future in futures:
            future.add_done_callback(finished.put)
        try:
            while waiting:
                try:
                    future = finished.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    self.workers()
                    continue
                yield waiting.pop(future), _result(future)
                future.release()
        finally:
            for future in waiting:
                future.release()

    def workers(self) -> dict[str, dict[str, Any]]:
        """The workers by address, once there is at least one."""
        while not (workers := self.client.scheduler_info(n_workers=-1)["workers"]):
            logger.warning("the cluster has no workers; waiting for one")
            self.client.wait_for_workers(1)
        return workers


class HeldOnDask:
    """Parts are bundled, so that a pass is about one task for each worker thread.

    Dask recomputes a dead worker's bundles but never spreads them again. So whenever the workers
    change, the parts are dealt anew. If they do not fit in memory, each pass loads them instead.
    """

    def __init__(
        self, dask: OnDask, load: Callable[[Any], Any], parts: Sequence[Any], nbytes: int
    ) -> None:
        self._dask = dask
        self._load = load
        self._parts = parts
        self._nbytes = nbytes
        self._workers: list[str] = []
        self._bundles: list[_Bundle] = []

    def map(
        self, task: Callable[..., R], arguments: Mapping[int, Any], shared: Any
    ) -> dict[int, R]:
        workers = self._dask.workers()
        if sorted(workers) != self._workers:
            self._deal(workers)
        common, futures = self._dask.share(shared), []
        for bundle in self._bundles:
            if some := {n: arguments[n] for n in bundle.parts if n in arguments}:
                source = bundle.held or _Streamed(self._load, bundle.parts)
                futures.append(
                    self._dask.submit(
                        _over_bundle, source, task, some, common, worker=bundle.worker
                    )
                )
        return {n: result for _, some in self._dask.results(futures) for n, result in some.items()}

    def _deal(self, workers: dict[str, dict[str, Any]]) -> None:
        self._workers = sorted(workers)
        threads = [name for name in self._workers for _ in range(workers[name]["nthreads"])]
        memory = sum(worker["memory_limit"] or math.inf for worker in workers.values())
        count = len(threads) * (1 + self._nbytes // (len(threads) * _BUNDLE_BYTES))
        self._bundles = []
        for first in range(min(count, len(self._parts))):
            # Neighbouring parts go to different workers, because callers ask for runs of them.
            parts = {n: self._parts[n] for n in range(first, len(self._parts), count)}
            bundle = _Bundle(parts, threads[first % len(threads)])
            if self._nbytes <= _HELD_SHARE * memory:
                bundle.held = self._dask.submit(_Loaded, self._load, parts, worker=bundle.worker)
            self._bundles.append(bundle)


@dataclass
class _Bundle:
    parts: dict[int, Any]
    worker: str
    held: Future | None = None


class _Loaded:
    def __init__(self, load: Callable[[Any], Any], parts: dict[int, Any]) -> None:
        self._loaded = {number: load(part) for number, part in parts.items()}

    def __getitem__(self, number: int) -> Any:
        return self._loaded[number]

    def __sizeof__(self) -> int:
        return sum(map(sys.getsizeof, self._loaded.values()))


@dataclass(frozen=True)
class _Streamed:
    load: Callable[[Any], Any]
    parts: dict[int, Any]

    def __getitem__(self, number: int) -> Any:
        return self.load(self.parts[number])


def _over_bundle(
    bundle: _Loaded | _Streamed, task: Callable[..., R], arguments: dict[int, Any], shared: Any
) -> dict[int, R]:
    return {number: task(bundle[number], each, shared) for number, each in arguments.items()}


class _Value:
    """An argument or a result. Dask would search a bare container, item by item, for futures."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __sizeof__(self) -> int:
        return sys.getsizeof(self.value)


def _itself(value: R) -> R:
    return value


def _attempt(task: Callable[..., Any], *arguments: _Value | DistrepError) -> _Value | DistrepError:
    """distrep's own errors are returned, not raised, because trying again would not help."""
    try:
        return _Value(task(*map(_unwrapped, arguments)))
    except DistrepError as error:
        return error


def _unwrapped(outcome: _Value | DistrepError) -> Any:
    if isinstance(outcome, DistrepError):
        raise outcome
    return outcome.value


def _result(future: Future) -> Any:
    try:
        return _unwrapped(future.result())
    except KilledWorker:
        cause = "a task ended several workers in a row, perhaps for lack of memory"
    except FutureCancelledError as error:
        cause = f"the cluster dropped the job ({error.reason})"
    raise DistrepError(f"{cause}. Finished work is kept")
