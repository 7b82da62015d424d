"""Checking that workers can do a job, before it starts and as they join.

A worker that cannot see the source would record good files as missing, and one with other code
would store results under a fingerprint that is not theirs.
"""

import asyncio
import logging
import secrets
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import xxhash

import distrep
from distrep.cluster.base import Held
from distrep.cluster.on_dask import OnDask
from distrep.cluster.packs import Load
from distrep.errors import DistrepError
from distrep.sources.files import file_stamp, open_file, without_secrets, without_secrets_in
from distrep.store.outputs import MARKER
from distrep.store.store import Store

logger = logging.getLogger(__name__)
R = TypeVar("R")

_FILES_TRIED = 3
_PAUSES = (0.2, 1)
# Results are the same bit for bit only while these are.
_LIBRARIES = ("av", "numba", "numpy", "pillow", "scipy")


class Install(NamedTuple):
    """Which distrep a process runs. `code` is a digest of its source files."""

    version: str
    place: tuple[str, str]
    code: str
    libraries: tuple[str, ...]

    def differs_from(self, other: "Install") -> bool:
        return self.version != other.version or (
            self.place != other.place and self.code != other.code
        )

    def __str__(self) -> str:
        return f"distrep {self.version} (code {self.code[:8]})"


@cache
def install() -> Install:
    folder, digest = Path(distrep.__file__).parent, xxhash.xxh3_64()
    for path in sorted(folder.rglob("*.py")):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    libraries = tuple(f"{name} {metadata.version(name)}" for name in _LIBRARIES)
    place = socket.gethostname(), str(folder)
    return Install(distrep.__version__, place, digest.hexdigest(), libraries)


@dataclass(frozen=True)
class Needs:
    """What a worker must have. `job` keeps one job's passed check from standing for the next's."""

    install: Install
    files: tuple[str, ...]
    store: Store | None
    job: str

    @staticmethod
    def of(urls: Sequence[str], store: Store | None) -> "Needs":
        """Of the source, a few files that can be read here. Others fail as items do."""
        spread = urls[:: max(len(urls) // _FILES_TRIED, 1)][:_FILES_TRIED]
        files = tuple(url for url in spread if not _why_unreadable(url))
        return Needs(install(), files, store, secrets.token_hex(8))


class Checked:
    """A cluster on which no worker runs a task before it has passed the check."""

    def __init__(self, dask: OnDask, needs: Needs) -> None:
        self._dask = dask
        self._needs = needs

    def map(
        self, task: Callable[..., R], parts: Sequence[Any], *shared: Any
    ) -> Iterator[tuple[int, R]]:
        return self._dask.map(partial(_after_check, self._needs, task), parts, *shared)

    def hold(self, load: Load, parts: Sequence[Any], sizes: Sequence[int]) -> Held:
        return self._dask.hold(partial(_after_check, self._needs, load), parts, sizes)

    def close(self) -> None:
        self._dask.close()


def check_workers(dask: OnDask, needs: Needs) -> None:
    """Ask all the workers that are there now. One that leaves meanwhile is no fault."""
    try:
        dask.client.run_on_scheduler(install)
    except (ImportError, AttributeError) as error:
        raise DistrepError(f"the scheduler does not have {needs.install}: {error}") from None
    dask.workers()
    answers = dask.client.run(_answer, needs, on_error="return")
    faults, libraries = {}, set()
    for worker, answer in sorted(answers.items()):
        if isinstance(answer, Install):
            libraries |= set(answer.libraries) - set(needs.install.libraries)
        elif isinstance(answer, str):
            faults[worker] = answer
        elif not isinstance(answer, OSError):
            faults[worker] = f"does not have {needs.install}: {answer}"
    if faults:
        worker, fault = next(iter(faults.items()))
        raise DistrepError(
            f"{len(faults):,} of {len(answers):,} workers cannot do this job. {worker} {fault}"
        )
    if libraries:
        logger.warning(
            "workers have other libraries than this process, so results may differ slightly: %s",
            ", ".join(sorted(libraries)),
        )


async def _answer(needs: Needs) -> Install | str:
    """In a thread, so that a slow store does not stop the worker's heartbeat."""
    return await asyncio.to_thread(lambda: _fault(needs) or install())


def _after_check(needs: Needs, task: Callable[..., R], *arguments: Any) -> R:
    _require(needs)
    return task(*arguments)


@lru_cache(maxsize=8)
def _require(needs: Needs) -> None:
    if fault := _fault(needs):
        raise DistrepError(f"a worker on {socket.gethostname()} {fault}. Finished work is kept")


def _fault(needs: Needs) -> str | None:
    if install().differs_from(needs.install):
        return f"has {install()}, but the job has {needs.install}"
    for url in needs.files:
        if reason := _lasting(_why_unreadable, url):
            return f"cannot read the source: {without_secrets(url)}: {reason}"
    if needs.store and (reason := _lasting(_why_unusable, needs.store)):
        return f"cannot use the store: {reason}"
    return None


def _lasting(why_not: Callable[[Any], str | None], thing: Any) -> str | None:
    """A server may fail a request, and a shared folder may show a new file late."""
    for pause in _PAUSES:
        if not why_not(thing):
            return None
        time.sleep(pause)
    return why_not(thing)


def _why_unreadable(url: str) -> str | None:
    try:
        file_stamp(url)
        open_file(url).close()
    except Exception as error:  # Each file system has errors of its own.
        return without_secrets_in(str(error))
    return None


def _why_unusable(store: Store) -> str | None:
    probe = f".check-{secrets.token_hex(8)}"
    try:
        if store.get(MARKER) is None:
            return f"{store}: it is not there: use a shared folder or a URL"
        store.put(probe, b"")
        store.remove(probe)
    except Exception as error:
        return without_secrets_in(str(error))
    return None
