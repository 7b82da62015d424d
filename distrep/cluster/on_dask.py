"""Mapping over partitions on Dask. Placement, retries and spilling stay Dask's job."""

import logging
import math
import queue
import secrets
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import cycle
from typing import Any, NamedTuple, TypeVar

from distributed import Client, Future, KilledWorker
from distributed.client import FutureCancelledError

from distrep.cluster.base import RETRIES, Held
from distrep.cluster.packs import (
    APART,
    HELD_SHARE,
    PACK_BYTES,
    Load,
    Pack,
    Streamed,
    cut_evenly,
    deal,
)
from distrep.cluster.threads import one_blas_thread
from distrep.errors import DistrepError

logger = logging.getLogger(__name__)
R = TypeVar("R")
Workers = dict[str, dict[str, Any]]

_POLL_SECONDS = 3
# Of a thread's memory. Dask cannot spill a running task's bundle, nor what a pack's search takes.
_BUNDLE_SHARE, _PACK_SHARE = 1 / 8, 1 / 32
# A lost bundle is loaded again by one thread, while the others wait.
_BUNDLE_BYTES = 2**29
# Dask queues a group of more tasks than this for each thread, and gives them to whoever is free.
_QUEUED_PAST = 2
_SUBMITTED_AT_ONCE = 256


class OnDask:
    def __init__(self, client: Client, resources: ExitStack) -> None:
        self.client = client
        self._resources = resources

    def map(
        self, task: Callable[..., R], parts: Sequence[Any], *shared: Any
    ) -> Iterator[tuple[int, R]]:
        common, threads = self.share((task, shared)), _threads(self._present())
        if len(parts) <= _QUEUED_PAST * len(threads):
            # Left alone, these would all go to the worker that has `common`.
            placed = zip(parts, cycle(threads))
            return self.results([self.submit(_on_part, p, common, worker=w) for p, w in placed])
        return self.results(self._queued(parts, common, _SUBMITTED_AT_ONCE + 4 * len(threads)))

    def _queued(self, parts: Sequence[Any], common: Future, step: int) -> Iterator[Future]:
        """A few at a time, so that work starts before a million items have been serialised."""
        group = _new_key("part")
        for first in range(0, len(parts), step):
            some = list(map(_Value, parts[first : first + step]))
            keys = [(group, first + number) for number in range(len(some))]
            arguments = [_on_part] * len(some), some, [common] * len(some)
            with self._scheduler():
                futures = self.client.map(_attempt, *arguments, key=keys, retries=RETRIES)
            yield from futures

    def hold(self, load: Load, parts: Sequence[Any], sizes: Sequence[int]) -> "HeldOnDask":
        return HeldOnDask(self, load, parts, sizes)

    def close(self) -> None:
        self._resources.close()

    def share(self, value: Any) -> Future:
        """Send a value once. Scattered data would die with its worker, but a task is run again."""
        return self.submit(_itself, value)

    def submit(
        self, task: Callable[..., Any], *arguments: Any, worker: str | None = None
    ) -> Future:
        wrapped = (each if isinstance(each, Future) else _Value(each) for each in arguments)
        placement = {"workers": [worker], "allow_other_workers": True} if worker else {}
        key = _new_key(getattr(task, "__name__", "task").strip("_")), 0
        with self._scheduler():
            return self.client.submit(
                _attempt, task, *wrapped, key=key, retries=RETRIES, **placement
            )

    def results(self, futures: Iterable[Future]) -> Iterator[tuple[int, Any]]:
        """Each result as it arrives. When the caller stops, the rest are cancelled."""
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        waiting: dict[Future, int] = {}

        def take(future: Future) -> tuple[int, Any]:
            result = self._result(future)
            future.release()
            return waiting.pop(future), result

        try:
            for number, future in enumerate(futures):
                waiting[future] = number
                future.add_done_callback(finished.put)
                while not finished.empty():
                    yield take(finished.get())
            while waiting:
                try:
                    future = finished.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    self.workers()
                else:
                    yield take(future)
        finally:
            for future in waiting:
                future.release()

    def workers(self) -> Workers:
        """The workers by address, once there is at least one."""
        if workers := self._present():
            return workers
        logger.warning("the cluster has no workers; waiting for one")
        # A cluster that adapts starts workers only when it has a task. This one needs no distrep.
        with self._scheduler():
            demand = self.client.submit(int, pure=False)
        while not (workers := self._present()):
            time.sleep(0.2)
        demand.release()
        return workers

    def _present(self) -> Workers:
        with self._scheduler():
            return self.client.scheduler_info(n_workers=-1)["workers"]

    def _result(self, future: Future) -> Any:
        try:
            return _unwrapped(future.result())
        except KilledWorker:
            cause = "a task ended several workers in a row, perhaps for lack of memory"
        except FutureCancelledError as error:
            cause = f"the cluster dropped the job ({error.reason})"
        except Exception as error:
            if isinstance(error, DistrepError) or future.status == "error":
                raise
            cause = "the connection to the scheduler is lost"
        raise DistrepError(f"{cause}. Finished work is kept")

    @contextmanager
    def _scheduler(self) -> Iterator[None]:
        lost = DistrepError("the connection to the scheduler is lost. Finished work is kept")
        if self.client.status != "running":
            raise lost
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError) or self.client.status != "running":
                raise lost from None
            raise


class HeldOnDask(Held):
    """Packs are bundled, so that a pass is about one task for each worker thread.

    Dask recomputes a dead worker's bundles but never spreads them again. So whenever the workers
    change, the parts are dealt anew. If they do not fit in memory, each pass loads them instead.
    """

    def __init__(
        self, dask: OnDask, load: Load, parts: Sequence[Any], sizes: Sequence[int]
    ) -> None:
        self._dask = dask
        self._load = load
        self._parts = parts
        self._sizes = sizes
        self._workers: list[str] = []
        self._packs: list[Pack] = []
        self._bundles: list[_Bundle] = []

    def packs(self) -> list[Pack]:
        workers = self._dask.workers()
        if sorted(workers) != self._workers:
            self._deal(workers)
        return self._packs

    def map(
        self, task: Callable[..., R], arguments: Mapping[int, Any], shared: Any
    ) -> dict[int, R]:
        common, futures = None if shared is None else self._dask.share(shared), []
        for bundle in self._bundles:
            if some := {n: arguments[n] for n in bundle.packs if n in arguments}:
                source = bundle.held or Streamed(self._load, {n: bundle.packs[n] for n in some})
                futures.append(
                    self._dask.submit(_over_packs, source, task, some, common, worker=bundle.worker)
                )
        return {n: result for _, some in self._dask.results(futures) for n, result in some.items()}

    def _deal(self, workers: Workers) -> None:
        self._workers, threads = sorted(workers), _threads(workers)
        # Every thread gets an equal share, so the worker with the least for each decides.
        least = min((w["memory_limit"] or math.inf) / w["nthreads"] for w in workers.values())
        fits = sum(self._sizes) <= HELD_SHARE * least * len(threads)
        pack_bytes = min(_PACK_SHARE * least, PACK_BYTES) if fits else APART
        shares = deal(self._sizes, len(threads), pack_bytes)
        self._packs, self._bundles = [], []
        for worker, share in zip(threads, shares, strict=True):
            sizes = [sum(self._sizes[n] for n in pack) for pack in share]
            for packs in cut_evenly(share, sizes, min(_BUNDLE_SHARE * least, _BUNDLE_BYTES)):
                self._add_bundle(packs, worker, fits)

    def _add_bundle(self, packs: list[Pack], worker: str, fits: bool) -> None:
        numbered = enumerate(packs, len(self._packs))
        contents = {number: [self._parts[n] for n in pack] for number, pack in numbered}
        held = self._dask.submit(_Loaded, self._load, contents, worker=worker) if fits else None
        self._packs += packs
        self._bundles.append(_Bundle(contents, worker, held))


class _Bundle(NamedTuple):
    packs: dict[int, list[Any]]
    worker: str
    held: Future | None


class _Loaded:
    """Numbered packs, loaded once."""

    def __init__(self, load: Load, packs: Mapping[int, list[Any]]) -> None:
        self._loaded = {number: load(parts) for number, parts in packs.items()}

    def __getitem__(self, number: int) -> Any:
        return self._loaded[number]

    def __sizeof__(self) -> int:
        return sum(map(sys.getsizeof, self._loaded.values()))


class _Value:
    """An argument or a result. Dask would search a bare container, item by item, for futures."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __sizeof__(self) -> int:
        return sys.getsizeof(self.value)


def _threads(workers: Workers) -> list[str]:
    """A worker's address for each of its threads: all the first threads, then the second ones."""
    turns = ((turn, name) for name, w in workers.items() for turn in range(w["nthreads"]))
    return [name for _, name in sorted(turns)]


def _new_key(name: str) -> str:
    """A live key would return its old result."""
    return f"{name}-{secrets.token_hex(16)}"


def _itself(value: R) -> R:
    return value


def _over_packs(
    packs: _Loaded | Streamed, task: Callable[..., R], arguments: Mapping[int, Any], shared: Any
) -> dict[int, R]:
    return {number: task(packs[number], each, shared) for number, each in arguments.items()}


def _on_part(part: Any, common: tuple[Callable[..., R], tuple[Any, ...]]) -> R:
    task, shared = common
    return task(part, *shared)


def _attempt(task: Callable[..., Any], *arguments: _Value | DistrepError) -> _Value | DistrepError:
    """distrep's own errors are returned, not raised, because trying again would not help."""
    try:
        with one_blas_thread():
            return _Value(task(*map(_unwrapped, arguments)))
    except DistrepError as error:
        return error


def _unwrapped(outcome: _Value | DistrepError) -> Any:
    if isinstance(outcome, DistrepError):
        raise outcome
    return outcome.value
