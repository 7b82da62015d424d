"""What the extract stage leaves: where each item's descriptors are, and the way to read them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from distrep.errors import DistrepError, UnreadableError
from distrep.events.habits import Footprint
from distrep.pipeline.describe.describer import Describer
from distrep.pipeline.describe.description import Description, Layout
from distrep.pipeline.identify import Identified, refuse_changed
from distrep.pipeline.records import ItemCounts
from distrep.ragged import grouped, offsets_of
from distrep.sources.items import Item
from distrep.store.store import Commit, Store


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

    def item_counts(self) -> ItemCounts:
        ok, failed = int(np.count_nonzero(self.counts)), len(self.failures)
        return ItemCounts(ok, len(self.items) - ok - failed, failed)

    def extent(self, item: int) -> np.ndarray:
        extents = self.commits[self.partition[item]].facts["extents"]
        return np.array(extents[self.row[item]]).reshape(-1, 2)

    def footprint(self, item: int) -> Footprint:
        """For an item of video that has descriptors."""
        return Footprint(*self.commits[self.partition[item]].facts["footprints"][self.row[item]])

    def parts(self, items: np.ndarray) -> tuple[list[Part], list[np.ndarray]]:
        """The partitions that hold `items`, and for each which of `items` it holds."""
        numbers, members = grouped(self.partition[items])
        parts = []
        for number, some in zip(numbers, members, strict=True):
            stored = self.describer.settings.stored
            named = None if stored else [self.identified[item] for item in items[some]]
            parts.append(Part(self.commits[number], self.row[items[some]], named))
        return parts, members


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


def reason_of(commit: Commit, row: int) -> str:
    return commit.facts["reasons"][row]


def rows_by_key(commits: dict[str, Commit]) -> dict[str, tuple[Commit, int]]:
    """Where an item is in several partitions, a success wins, and then the first by name."""
    found: dict[str, tuple[Commit, int]] = {}
    for _, commit in sorted(commits.items()):
        for row, key in enumerate(commit.facts["keys"]):
            if key not in found or (reason_of(*found[key]) and not reason_of(commit, row)):
                found[key] = commit, row
    return found


def locate(
    place: str,
    describer: Describer,
    items: Sequence[Item],
    identified: list[Identified | UnreadableError],
    found: dict[str, tuple[Commit, int]],
) -> Extraction:
    """An item whose descriptors are unlike most others' fails."""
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
        if reason := reason_of(commit, row):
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
