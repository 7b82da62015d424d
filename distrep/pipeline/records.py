"""The two JSON files in which a store says what its last job did."""

import os
import socket
from typing import Any, Literal, TypeVar

import msgspec
import psutil
from msgspec import Struct, field

from distrep.errors import InputError
from distrep.store.outputs import JOURNAL, RECORD
from distrep.store.store import Commit, Store

T = TypeVar("T")


class Tally(Struct):
    seconds: float = 0.0
    partitions_computed: int = 0
    partitions_reused: int = 0


class Journal(Struct):
    """The latest job, finished or not.

    Attributes
    ----------
    shelves : those that it uses, with their numbers of items
    earlier : the shelves of the jobs that were left unfinished since the last model was saved
    process : the host and the process id of its centre
    """

    state: Literal["started", "stopped", "failed", "finished"] = "started"
    stage: str = ""
    error: str | None = None
    stages: dict[str, Tally] = field(default_factory=dict)
    shelves: dict[str, int | None] = field(default_factory=dict)
    earlier: list[str] | None = None
    process: tuple[str, int] = field(default_factory=lambda: (socket.gethostname(), os.getpid()))

    @property
    def to_resume(self) -> list[str]:
        """The shelves that an unfinished job would need again."""
        return sorted({*(self.earlier or ()), *(() if self.state == "finished" else self.shelves)})

    @property
    def may_be_running(self) -> bool:
        host, process = self.process
        if self.state != "started" or host != socket.gethostname():
            return self.state == "started"
        try:
            return psutil.Process(process).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    def save(self, store: Store) -> None:
        if self.earlier is None:
            self.earlier = (Journal.of(store) or Journal()).to_resume
        _save(store, JOURNAL, self)

    @staticmethod
    def of(store: Store) -> "Journal | None":
        return _load(store, JOURNAL, Journal)


class ItemCounts(Struct):
    ok: int = 0
    empty: int = 0
    failed: int = 0


class Problem(Struct):
    path: str
    kind: Literal["failed", "passed over", "duplicate across the split"]
    reason: str


class Metrics(Struct):
    """On test items, pooled over splits. Lists follow `classes`.

    A row of `confusion` is a true class. Its last column counts items that got no label.
    `accuracy_spread` is the standard deviation of `accuracy_by_split`.
    """

    classes: list[str]
    class_accuracy: list[float | None]
    average_precision: list[float | None]
    confusion: list[list[int]]
    accuracy_by_split: list[float]
    accuracy_spread: float | None


class Summary(Struct):
    """What `distrep run --json` prints. `problems` lists the first few of each kind."""

    items: ItemCounts
    stages: dict[str, Tally]
    settings: dict[str, Any]
    problem_counts: dict[str, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    split: str | None = None
    encoding: dict[str, Any] | None = None
    training: dict[str, Any] | None = None
    model_digest: str | None = None
    mean_class_accuracy: float | None = None
    metrics: Metrics | None = None


class Record(Struct):
    """The last run that trained a model, and the commits that hold its results.

    `partitions` lists, by shelf, all that the run used.
    """

    summary: Summary
    model: Commit
    encoder: Commit
    index: Commit
    evaluation: Commit | None
    partitions: dict[str, list[str]]

    @property
    def commits(self) -> list[Commit]:
        """A run that raced this one may have committed other attempts since. These stay needed."""
        return list(filter(None, (self.model, self.encoder, self.index, self.evaluation)))

    def save(self, store: Store) -> None:
        _save(store, RECORD, self)

    @staticmethod
    def of(store: Store) -> "Record | None":
        return _load(store, RECORD, Record)

    @staticmethod
    def required(store: Store) -> "Record":
        if record := Record.of(store):
            return record
        raise InputError(f"{store}: it holds no trained model yet: finish `distrep run` first")


def _save(store: Store, name: str, value: Struct) -> None:
    store.put(name, msgspec.json.format(msgspec.json.encode(value), indent=1))


def _load(store: Store, name: str, kind: type[T]) -> T | None:
    """A damaged file counts as absent. The next run writes it again from the commits."""
    try:
        return msgspec.json.decode(store.get(name) or b"", type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
