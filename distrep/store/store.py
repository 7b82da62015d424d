"""The layout of a run's store, and its one rule: a result exists once its commit record does.

    distrep.json                                  the format version
    journal.json                                  the latest job, finished or not
    run.json, predictions.csv, report.html        the last run, for people and other programs
    STAGE/FINGERPRINT/PARTITION.json              a commit record
    STAGE/FINGERPRINT/PARTITION.ATTEMPT/          the Zarr group that it names

Every attempt writes a group of its own, then replaces the record in one step. So a writer that is
killed, or that races another, leaves at worst an unnamed group behind.
"""

import errno
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from distrep.errors import DistrepError, InputError
from distrep.sources.files import absolute_url, file_system, is_url, without_secrets
from distrep.store.digests import array_digest, fingerprint
from distrep.store.groups import read_array, write_group
from distrep.store.outputs import MARKER, replace_file

FORMAT = 1
# What file managers leave in a folder that its owner thinks is empty.
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", f".{MARKER}.")

_BAD_NAME = (errno.ELOOP, errno.ENAMETOOLONG)
# What Zarr raises for a chunk or for metadata that is not as it was written.
_MALFORMED = (
    *(FileNotFoundError, IsADirectoryError, NotADirectoryError),
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
)

Arrays = dict[str, np.ndarray]


class Commit(msgspec.Struct, frozen=True):
    """The record of one finished group: its arrays' digests, and small facts about it."""

    shelf: str
    partition: str
    attempt: str
    digests: dict[str, str]
    nbytes: int
    facts: dict[str, Any]

    @property
    def record(self) -> str:
        return f"{self.shelf}/{self.partition}.json"

    @property
    def group(self) -> str:
        return f"{self.shelf}/{self.partition}.{self.attempt}"

    def __hash__(self) -> int:
        return hash(self.attempt)


class _Sealed(msgspec.Struct):
    commit: Commit
    seal: str


class _Marker(msgspec.Struct):
    distrep_format: int


class DamagedError(DistrepError):
    """A committed group is not what its record says. Revoke the commit, and compute it again."""

    def __init__(self, commit: Commit, cause: str) -> None:
        super().__init__(commit, cause)
        self.commit = commit

    def __str__(self) -> str:
        return f"{self.commit.group} is damaged: {self.args[1]}"


def shelf(stage: str, *depends_on: object) -> str:
    """Where a stage keeps the results that depend on just these things."""
    return f"{stage}/{fingerprint(*depends_on)}"


@dataclass(frozen=True)
class Store:
    """Only a URL, so that it travels to workers without anyone's credentials."""

    url: str

    @staticmethod
    def open(path: str | os.PathLike[str]) -> "Store":
        store = Store._at(path)
        if (marker := store.get(MARKER)) is None:
            raise InputError(f"{store}: not a distrep store")
        try:
            version = msgspec.json.decode(marker, type=_Marker).distrep_format
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise InputError(f"{store}: not a distrep store, or its {MARKER} is damaged") from None
        if version > FORMAT:
            raise InputError(f"{store}: its format is {version}, so it needs a newer distrep")
        return store

    @staticmethod
    def create(path: str | os.PathLike[str]) -> "Store":
        """Open a store, or make one where there is nothing."""
        store = Store._at(path)
        if not is_url(store.url) and os.path.isfile(store.url):  # noqa: PTH113
            raise InputError(f"{store}: it is a file, and a store is a folder: choose another")
        names = [name for name in store.names("") if not name.startswith(_LITTER)]
        if not names:
            store.put(MARKER, msgspec.json.encode(_Marker(FORMAT)))
        elif MARKER not in names:
            raise InputError(f"{store}: it is not a distrep store and not empty: choose another")
        return Store.open(store.url)

    @staticmethod
    def _at(path: str | os.PathLike[str]) -> "Store":
        if not os.fspath(path):
            raise InputError("the store's name is empty")
        return Store(absolute_url(os.fspath(path)).rstrip("/") or "/")

    def __str__(self) -> str:
        return without_secrets(self.url)

    @property
    def files(self) -> Any:
        """The fsspec file system that holds the store."""
        return file_system(self.url if is_url(self.url) else "file://")

    def path(self, name: str) -> str:
        return f"{self.url}/{name}"

    def names(self, folder: str) -> list[str]:
        with self._reading():
            if not is_url(self.url):  # fsspec fails if a file goes while it lists the folder.
                return sorted(path.name for path in Path(self.path(folder)).iterdir())
            paths = self.files.ls(self.path(folder), detail=False)
            # Consoles mark an empty folder with an object that has its name and a final slash.
            marker = self.path(folder).partition("://")[2].rstrip("/") + "/"
            below = (path for path in paths if path != marker)
            return sorted(path.rstrip("/").rpartition("/")[2] for path in below)
        return []

    def get(self, name: str) -> bytes | None:
        with self._reading():
            return self.files.cat_file(self.path(name))
        return None

    def put(self, name: str, data: bytes) -> None:
        with self._writing():
            replace_file(self.path(name), data)

    def remove(self, name: str) -> None:
        with self._writing(), suppress(FileNotFoundError):
            self.files.rm(self.path(name), recursive=True)

    def write(
        self, shelf: str, partition: str, arrays: Mapping[str, np.ndarray], **facts: Any
    ) -> Commit:
        digests = {name: array_digest(array) for name, array in arrays.items()}
        nbytes = sum(array.nbytes for array in arrays.values())
        as_stored = msgspec.json.decode(msgspec.json.encode(facts))
        commit = Commit(shelf, partition, secrets.token_hex(6), digests, nbytes, as_stored)
        with self._writing():
            try:
                write_group(self.path(commit.group), arrays)
            except OSError:
                with suppress(DistrepError, OSError):
                    self.remove(commit.group)
                raise
        self.put(commit.record, msgspec.json.encode(_Sealed(commit, fingerprint(commit))))
        return commit

    def read(self, commit: Commit, names: Iterable[str] | None = None) -> Arrays:
        """Some or all of a group's arrays, each checked against its digest."""
        arrays = {}
        for name in commit.digests if names is None else names:
            try:
                arrays[name] = read_array(self.path(commit.group), name, commit.nbytes)
            except _MALFORMED as error:
                raise DamagedError(commit, f"'{name}' cannot be read ({error})") from None
            if array_digest(arrays[name]) != commit.digests[name]:
                raise DamagedError(commit, f"'{name}' does not match its digest")
        return arrays

    def commit(self, shelf: str, partition: str) -> Commit | None:
        """A record that is cut short, altered or misplaced commits nothing."""
        record = f"{shelf}/{partition}.json"
        try:
            commit, seal = astuple(msgspec.json.decode(self.get(record) or b"", type=_Sealed))
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None
        return commit if commit.record == record and seal == fingerprint(commit) else None

    def commits(self, shelf: str) -> dict[str, Commit]:
        records = (name for name in self.names(shelf) if name.endswith(".json"))
        found = (self.commit(shelf, name.removesuffix(".json")) for name in records)
        return {commit.partition: commit for commit in found if commit}

    def revoke(self, commit: Commit) -> None:
        """Forget a result, unless another attempt has replaced it since."""
        if self.commit(commit.shelf, commit.partition) == commit:
            self.remove(commit.record)
        self.remove(commit.group)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Leaves the block if there is nothing to read."""
        try:
            with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
                yield
        except OSError as error:
            if isinstance(error, PermissionError) or error.errno in _BAD_NAME:
                raise InputError(f"{self}: cannot be read ({error.strerror or error})") from None
            raise

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                message = (
                    f"{self}: the disk is full. Finished work is kept: free space and run again"
                )
                raise DistrepError(message) from None
            refused = isinstance(error, FileExistsError | NotADirectoryError | PermissionError)
            if refused or error.errno == errno.EROFS:
                raise InputError(f"{self}: cannot be written to ({error})") from None
            raise
