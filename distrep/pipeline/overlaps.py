"""Finding the items of one label that show the same part of one file, as sliding windows do."""

from collections import defaultdict

import numpy as np

from distrep.jit import inlined, kernel
from distrep.pipeline.extraction import Extraction
from distrep.pipeline.identify import DIGEST_LENGTH

# Of the smaller item. Neighbours whose edges were only drawn loosely share less.
_SHARED = 0.2


def overlapping_pairs(extraction: Extraction, items: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Pairs of `items`, (pairs, 2), enough to link each chain of overlaps together."""
    sharers = defaultdict(list)
    for item, key, label in zip(items, extraction.keys[items], labels[items].tolist(), strict=True):
        sharers[key[:DIGEST_LENGTH], label].append(item)
    pairs = [np.empty((0, 2), np.int64)]
    for some in sharers.values():
        if len(some) > 1:
            extents = np.array([extraction.extent(item) for item in some], np.float64)
            order = np.argsort(extents[:, -1, 0], kind="stable")
            pairs.append(np.array(some)[order][links(extents[order])])
    return np.concatenate(pairs)


@kernel
def links(extents: np.ndarray) -> np.ndarray:
    """`extents` is (boxes, axes, 2), in the order in which they start along the last axis."""
    leaders, pairs, count = np.arange(len(extents)), np.empty((len(extents), 2), np.int64), 0
    for a in range(len(extents)):
        for b in range(a + 1, len(extents)):
            if extents[b, -1, 0] > extents[a, -1, 1]:
                break
            if _overlap(extents[a], extents[b]) and _leader(leaders, a) != _leader(leaders, b):
                leaders[_leader(leaders, b)] = _leader(leaders, a)
                pairs[count, 0], pairs[count, 1] = a, b
                count += 1
    return pairs[:count]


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
