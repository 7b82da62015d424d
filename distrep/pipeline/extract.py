"""The extract stage: descriptors for the items that the store has none for yet.

New items are partitioned in the order of their keys. That is a random order which no path or label
affects, and the order in which training takes them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from distrep.encoding.signature import signature
from distrep.errors import DistrepError, UnreadableError
from distrep.events.habits import Footprint, footprint
from distrep.pipeline.describe.describer import READS, Describer
from distrep.pipeline.describe.description import Description, Layout, Outcome
from distrep.pipeline.describe.stretches import decoded_with
from distrep.pipeline.identify import Identified, identify, runs
from distrep.pipeline.job import Job
from distrep.ragged import offsets_of
from distrep.sources.files import file_stamp
from distrep.sources.items import Item
from distrep.store.digests import fingerprint
from distrep.store.store import Commit, Store, shelf

_ITEMS_PER_TASK = 128
_FEWEST_TASKS = 8
_FILE_BYTES_PER_TASK = 2**25
_PARTITION_BYTES = 2**26


class Part(NamedTuple):
    """Some rows of one partition. `items` is given when their descriptors are not stored."""

    commit: Commit
    rows: np.ndarray
    items: list[Identified] | None = None


@dataclass(frozen=True)
class Extraction:
    """Where each item's descriptors are. The arrays have an entry for each item.

    Attributes
    ----------
    identified : each `Identified`, or why its file could not be opened
    keys : an item's key, or its id if its file could not be opened
    partition, row : an index into `commits`, and a row there
    counts : the number of descriptors; 0 for an item that is empty or failed
    failures : reasons, by item number
    """

    shelf: str
    describer: Describer
    items: Sequence[Item]
    identified: Sequence[Any]
    keys: np.ndarray
    commits: list[Commit]
    partition: np.ndarray
    row: np.ndarray
    counts: np.ndarray
    failures: dict[int, str]
    layout: Layout | None

    def extent(self, item: int) -> np.ndarray:
        extents = self.commits[self.partition[item]].facts["extents"]
        return np.array(extents[self.row[item]]).reshape(-1, 2)

    def footprint(self, item: int) -> Footprint:
        """For an item of video that has descriptors."""
        return Footprint(*self.commits[self.partition[item]].facts["footprints"][self.row[item]])

    def parts(self, items: np.ndarray) -> tuple[list[Part], list[np.ndarray]]:
        """The partitions that hold `items`, and for each which of `items` it holds."""
        order = np.argsort(self.partition[items], kind="stable")
        numbers, starts = np.unique(self.partition[items][order], return_index=True)
        members = np.split(order, starts)[1:]
        parts = []
        for number, some in zip(numbers, members, strict=True):
            stored = self.describer.settings.stored
            named = None if stored else [self.identified[item] for item in items[some]]
            parts.append(Part(self.commits[number], self.row[items[some]], named))
        return parts, members


def extract(
    job: Job, items: Sequence[Item], describer: Describer, retry_failed: bool
) -> Extraction:
    # What only a name makes unreadable must not be remembered of the file's content.
    pairs = zip(items, identify(job, items), strict=True)
    identified = [describer.refusal(item) or each for item, each in pairs]
    with job.stage("extract") as tally:
        wanted = {each.key: each for each in identified if isinstance(each, Identified)}
        place = shelf("extract", describer.fingerprint, describer.settings.stored)
        commits = job.use(place, len(wanted))
        found = _rows_by_key(commits)
        todo = [
            each
            for key, each in wanted.items()
            if key not in found or (retry_failed and _reason(*found[key]))
        ]
        computed = {each.partition: each for each in _extract_all(job, todo, place, describer)}
        commits |= computed
        extraction = _extraction(place, describer, items, identified, _rows_by_key(commits))
        tally.partitions_computed += len(computed)
        tally.partitions_reused += sum(
            each.partition not in computed for each in extraction.commits
        )
        return extraction


def task_chunks(todo: list[Identified]) -> list[list[Identified]]:
    """A file's items stay together and in order of time, and share its size between them.

    Those that start in one stretch of a video are never parted, as each task would decode it.
    """
    todo = sorted(todo, key=lambda each: (each.file, each.item.start or 0, each.key))
    sharers = Counter(each.item.url for each in todo)
    sizes = [each.file_bytes / sharers[each.item.url] for each in todo]
    most = min(-(-len(todo) // _FEWEST_TASKS), _ITEMS_PER_TASK)
    chunks: list[list[Identified]] = []
    for run in runs(sizes, most, _FILE_BYTES_PER_TASK):
        start = run.start
        while 0 < start < run.stop and _share_a_pass(todo[start - 1], todo[start]):
            chunks[-1].append(todo[start])
            start += 1
        if start < run.stop:
            chunks.append(todo[start : run.stop])
    return chunks


def _share_a_pass(a: Identified, b: Identified) -> bool:
    return decoded_with(a.item, a.file) == decoded_with(b.item, b.file)


def descriptions(part: Part, store: Store, describer: Describer) -> Iterator[Description]:
    """The descriptors of a part's rows: from the store, or else from the files again."""
    if part.items is not None:
        items = [each.item for each in part.items]
        for item, outcome in zip(items, describer(items), strict=True):
            if isinstance(outcome, UnreadableError):
                raise DistrepError(f"{item.path}: it was read before, but now {outcome}")
            yield outcome
        refuse_changed(part.items)
        return
    arrays = store.read(part.commit, ("values", "positions"))
    offsets = offsets_of(part.commit.facts["counts"])
    for row in part.rows:
        own = slice(offsets[row], offsets[row + 1])
        extent = np.array(part.commit.facts["extents"][row]).reshape(-1, 2)
        yield Description(arrays["values"][own], arrays["positions"][own], extent)


def refuse_changed(chunk: list[Identified]) -> None:
    """A result is stored under the digest that its file had before it was read."""
    for each in {each.item.url: each for each in chunk}.values():
        try:
            cause = None if file_stamp(each.item.url) == each.stamp else "it changed"
        except UnreadableError as error:
            cause = str(error)
        if cause:
            raise DistrepError(f"{each.item.path}: {cause} during the job: run it again")


@dataclass
class _Draft:
    """A partition being filled. Its descriptors all have one layout and type."""

    keys: list[str] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    nbytes: int = 0

    def commit(self, store: Store, place: str, describer: Describer) -> Commit:
        read = [each if isinstance(each, Description) else None for each in self.outcomes]
        counts = [len(each.values) if each else 0 for each in read]
        filled = [each for each in read if each and len(each.values)]
        arrays = {}
        if filled and describer.settings.stored:
            arrays["values"] = np.concatenate([each.values for each in filled])
            arrays["positions"] = np.concatenate([each.positions for each in filled])
            arrays["offsets"] = offsets_of(counts)
        if filled and describer.settings.kind not in ("ready", "custom"):
            arrays["signatures"] = np.array([signature(e.values, e.places) for e in filled])
        moving = filled if READS.get(describer.settings.kind) == "video" else []
        reasons = [str(each) if isinstance(each, UnreadableError) else "" for each in self.outcomes]
        return store.write(
            place,
            fingerprint(self.keys, counts, reasons),
            arrays,
            items=len(self.keys),
            keys=self.keys,
            counts=counts,
            reasons=reasons,
            extents=[each.extent.ravel().tolist() if each else [] for each in read],
            footprints=[footprint(each.positions) for each in moving],
            layout=filled[0].layout if filled else None,
            dtype=filled[0].values.dtype.name if filled else None,
        )


def _extract_all(
    job: Job, todo: list[Identified], place: str, describer: Describer
) -> Iterator[Commit]:
    chunks, shared = task_chunks(todo), (job.store, place, describer)
    done = dict(job.map(_extract_chunk, chunks, list(map(len, chunks)), *shared))
    yield from chain.from_iterable(commits for commits, _ in done.values())
    if long := [each for number in sorted(done) for each in done[number][1]]:
        from distrep.pipeline.extract_long import describe_long

        for each, outcome in describe_long(job, long, describer.settings):
            yield from _commit_all([each], [outcome], *shared)


def _extract_chunk(
    chunk: list[Identified], store: Store, place: str, describer: Describer
) -> tuple[list[Commit], list[Any]]:
    """The commits, and the long items of video, which are handed back to be divided."""
    long = []
    if READS.get(describer.settings.kind) == "video":
        from distrep.pipeline.extract_long import long_items  # It loads FFmpeg.

        long = long_items(chunk, describer.settings)
    later = {each.key for each, _ in long}
    chunk = [each for each in chunk if each.key not in later]
    outcomes = describer([each.item for each in chunk])
    return _commit_all(chunk, outcomes, store, place, describer), long


def _commit_all(
    chunk: list[Identified],
    outcomes: Iterable[Outcome],
    store: Store,
    place: str,
    describer: Describer,
) -> list[Commit]:
    """Items without descriptors get a partition of their own, as does each layout."""
    commits = []
    drafts: dict[object, _Draft] = defaultdict(_Draft)
    checked = 0
    for done, outcome in enumerate(outcomes, 1):
        kind, nbytes = None, 0
        if isinstance(outcome, Description) and len(outcome.values):
            kind, nbytes = (outcome.layout, outcome.values.dtype), outcome.values.nbytes
        draft = drafts[kind]
        draft.keys.append(chunk[done - 1].key)
        draft.outcomes.append(outcome)
        draft.nbytes += nbytes
        if draft.nbytes >= _PARTITION_BYTES:
            refuse_changed(chunk[checked:done])
            checked = done
            commits.append(drafts.pop(kind).commit(store, place, describer))
    refuse_changed(chunk[checked:])
    return commits + [draft.commit(store, place, describer) for draft in drafts.values()]


def _reason(commit: Commit, row: int) -> str:
    return commit.facts["reasons"][row]


def _rows_by_key(commits: dict[str, Commit]) -> dict[str, tuple[Commit, int]]:
    """Where an item is in several partitions, a success wins, and then the first by name."""
    found: dict[str, tuple[Commit, int]] = {}
    for _, commit in sorted(commits.items()):
        for row, key in enumerate(commit.facts["keys"]):
            if key not in found or (_reason(*found[key]) and not _reason(commit, row)):
                found[key] = commit, row
    return found


def _extraction(
    place: str,
    describer: Describer,
    items: Sequence[Item],
    identified: list[Identified | UnreadableError],
    found: dict[str, tuple[Commit, int]],
) -> Extraction:
    located = {
        n: found[each.key] for n, each in enumerate(identified) if isinstance(each, Identified)
    }
    used = {commit.partition: commit for commit, _ in located.values()}
    commits = sorted(used.values(), key=lambda commit: commit.facts["keys"][0])
    numbers = {commit.partition: number for number, commit in enumerate(commits)}
    layouts = [Layout(*layout) if (layout := each.facts["layout"]) else None for each in commits]
    votes = Counter(layouts[numbers[commit.partition]] for commit, _ in located.values())
    usual = max(sorted(filter(None, votes)), key=votes.__getitem__, default=None)

    failures = {n: str(each) for n, each in enumerate(identified) if n not in located}
    partition, rows, counts = np.zeros((3, len(items)), np.int64)
    for item, (commit, row) in located.items():
        partition[item], rows[item] = numbers[commit.partition], row
        if reason := _reason(commit, row):
            failures[item] = reason
        elif (layout := layouts[partition[item]]) not in (usual, None):
            failures[item] = f"its descriptors have {layout}, but most others have {usual}"
        else:
            counts[item] = commit.facts["counts"][row]
    keys = [
        each.key if isinstance(each, Identified) else item.id
        for each, item in zip(identified, items, strict=True)
    ]
    return Extraction(
        place,
        describer,
        items,
        identified,
        np.array(keys, object),
        commits,
        partition,
        rows,
        counts,
        dict(sorted(failures.items())),
        usual,
    )
