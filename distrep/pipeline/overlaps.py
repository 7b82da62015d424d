"""The items of one label that show the same part of one file, as sliding windows do."""

from collections import defaultdict

import numpy as np

from distrep.jit import inlined, kernel
from distrep.pipeline.extraction import Extraction
from distrep.pipeline.identify import DIGEST_LENGTH
from distrep.ragged import ranks_within

# Of the smaller item. Neighbours whose edges were only drawn loosely share less.
_SHARED = 0.2
_BLOCKS = 5


class Overlaps:
    def __init__(self, extraction: Extraction, labels: np.ndarray) -> None:
        self._labels = labels
        keys, sharers = extraction.keys.tolist(), defaultdict(list)
        parted = {key[:DIGEST_LENGTH] for key in keys if len(key) > DIGEST_LENGTH}
        for item in np.flatnonzero(extraction.counts).tolist():
            if (file := keys[item][:DIGEST_LENGTH]) in parted:
                sharers[file, labels[item]].append(item)
        self._sets = []
        for some in sharers.values():
            if any(keys[item] != keys[some[0]] for item in some):
                items = np.array(sorted(some, key=keys.__getitem__))
                extents = np.array([extraction.extent(item) for item in items], np.float64)
                order = np.argsort(extents[:, -1, 0], kind="stable")
                self._sets.append((items[order], extents[order]))

    def links(self) -> np.ndarray:
        """Pairs of items, (pairs, 2), that join each chain of overlaps.

        A chain that is most of its class is cut into blocks, or the class could not be tested.
        """
        pairs, class_sizes = [np.empty((0, 2), np.int64)], np.bincount(self._labels)
        for items, extents in self._sets:
            leaders = chains(extents)
            sizes = np.bincount(leaders)[leaders]
            is_long = 2 * sizes > class_sizes[self._labels[items]]
            blocks = leaders * _BLOCKS + is_long * (ranks_within(leaders) * _BLOCKS // sizes)
            _, firsts, numbers = np.unique(blocks, return_index=True, return_inverse=True)
            pairs.append(np.column_stack([items, items[firsts[numbers]]]))
        return np.concatenate(pairs)

    def partners(self, others: np.ndarray) -> np.ndarray:
        """For each item that is not among `others`, one of them that it overlaps, or else -1."""
        found, is_other = np.full(len(self._labels), -1), np.zeros(len(self._labels), bool)
        is_other[others] = True
        for items, extents in self._sets:
            found[items] = np.append(items, -1)[partners(extents, is_other[items])]
        return found


@kernel
def chains(extents: np.ndarray) -> np.ndarray:
    """The box that leads each one's chain.

    `extents` is (boxes, axes, 2), in the order in which they start along the last axis.
    """
    leaders = np.arange(len(extents))
    for a in range(len(extents)):
        for b in _within_reach(extents, a):
            if _overlap(extents[a], extents[b]):
                leaders[_leader(leaders, b)] = _leader(leaders, a)
    return np.array([_leader(leaders, box) for box in range(len(extents))])


@kernel
def partners(extents: np.ndarray, is_other: np.ndarray) -> np.ndarray:
    found = np.full(len(extents), -1)
    for a in range(len(extents)):
        for b in _within_reach(extents, a):
            if is_other[a] != is_other[b] and _overlap(extents[a], extents[b]):
                found[b if is_other[a] else a] = a if is_other[a] else b
    return found


@inlined
def _within_reach(extents: np.ndarray, box: int) -> range:
    """The later boxes that start before this one ends."""
    end = box + 1
    while end < len(extents) and extents[end, -1, 0] < extents[box, -1, 1]:
        end += 1
    return range(box + 1, end)


@inlined
def _overlap(a: np.ndarray, b: np.ndarray) -> bool:
    shared = own = other = 1.0
    for axis in range(len(a)):
        shared *= max(min(a[axis, 1], b[axis, 1]) - max(a[axis, 0], b[axis, 0]), 0)
        own *= a[axis, 1] - a[axis, 0]
        other *= b[axis, 1] - b[axis, 0]
    return shared > _SHARED * min(own, other)


@inlined
def _leader(leaders: np.ndarray, box: int) -> int:
    while leaders[box] != box:
        leaders[box] = leaders[leaders[box]]
        box = leaders[box]
    return box
