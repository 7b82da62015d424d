"""Exact search among uint8 anchors, in integer arithmetic.

With s the instruction's shift of a query, a squared distance splits into three integers:

    |q - a|^2 = (q - s).(q + s - 254) + |a - s|^2 + 2 (q - s).(127 - a)
              = the query's base      + the anchor's norm + twice a product of bytes

A score is half the norm plus that product: the dot instruction computes it, for a tile of queries
and anchors that stays in registers. A neighbour is one int64 key, its squared distance above its
index, so that the order of keys breaks ties. The bit lost in halving the norm returns in the
anchor's tag, which is its own part of that key.

Mispredicted branches, not products, are what makes small searches slow. So a few queries are
scored against a whole block of anchors, into the first-level cache, and then each query
1. skips the block, if its least score cannot beat the k-th best so far;
2. with no neighbours yet, takes a bound from the scores that little more than k of them pass;
3. marks the scores that pass, and inserts those among its sorted keys without a branch.
"""

import math
from typing import TypeVar

import numpy as np

from distrep.anchors import simd
from distrep.anchors.checks import native
from distrep.anchors.dot import DOT
from distrep.anchors.lists import Groups, Pairs
from distrep.jit import inlined, kernel

Count = TypeVar("Count", int, np.ndarray)

_INT32_MAX = 2**31 - 1
MAX_WIDTH = _INT32_MAX // 255**2  # so that squared distances fit in 31 bits
MAX_NEIGHBOURS = 2048  # an insertion takes time in proportion to k

_ROWS, _COLUMNS, _LANES, _SHIFT = DOT.rows, DOT.columns, DOT.lanes, DOT.query_shift
_BLOCK = 1024  # anchors: their scores fit in the first-level cache, their words in the second
_NOBODY = 2**32 - 1  # the index in a key that holds only a limit; -1 as an int32
_BISECTIONS = 5
_PAIRS_EXPECTED = 2**23


class IntegerLists:
    """uint8 anchors, packed for this CPU's dot instruction. Lists are padded to whole panels."""

    def __init__(self, anchors: np.ndarray, lists: Groups) -> None:
        sizes = np.diff(lists.offsets)
        self._offsets = np.append(0, np.cumsum(_round_up(sizes, simd.PANEL)))
        places = np.arange(len(anchors)) + np.repeat(self._offsets[:-1] - lists.offsets[:-1], sizes)
        count, depth = self._offsets[-1], _depth(anchors)
        self._starts = _aligned((count,), np.int32)
        self._starts[:] = _INT32_MAX  # padding scores above every bound
        self._tags = np.zeros(count, np.int64)
        self._words = _aligned((count // _COLUMNS, depth, _COLUMNS), np.int32)
        self._words[:] = 0
        for first in range(0, len(anchors), 8 * _BLOCK):
            part = slice(first, first + 8 * _BLOCK)
            self._pack(anchors[lists.members[part]], lists.members[part], places[part])

    def search(self, queries: np.ndarray, k: int, limit: float) -> "IntegerSearch":
        return IntegerSearch(self, queries, k, limit)

    def pairs(self, queries: np.ndarray, limit: float, plan: Groups) -> Pairs:
        words, bases = _prepare(queries)
        bounds = np.full((len(queries), 1), _limit_key(limit))
        room = min(_PAIRS_EXPECTED, len(queries) * len(self._tags))
        while True:
            found = np.empty((room, 2), np.int64)
            count = self.scan(words, bases, plan, bounds, 0, found)
            if count <= room:
                rows, keys = found[:count].T
                return Pairs(rows.astype(np.int32), keys.astype(np.int32), (keys >> 32) * 1.0)
            room = count

    def scan(
        self,
        words: np.ndarray,
        bases: np.ndarray,
        plan: Groups,
        best: np.ndarray,
        k: int,
        found: np.ndarray,
    ) -> int:
        """Run the kernel on these lists, with scratch space of the caller's own."""
        packed = self._words, self._starts, self._tags, self._offsets
        scores = _aligned((_ROWS, _BLOCK + simd.PANEL), np.int32)  # rows must not alias in cache
        lowest = _aligned((_ROWS, _LANES), np.int32)
        return _scan(*packed, words, bases, *plan, best, k, found, scores, lowest)

    def _pack(self, anchors: np.ndarray, indices: np.ndarray, places: np.ndarray) -> None:
        values = anchors.astype(np.int16)
        norms = np.einsum("ij,ij->i", values - _SHIFT, values - _SHIFT, dtype=np.int32)
        self._starts[places] = norms >> 1
        self._tags[places] = (norms & 1).astype(np.int64) << 32 | indices
        elements = _elements(anchors)
        elements[:, : anchors.shape[1]] = 127 - values
        self._words[places // _COLUMNS, :, places % _COLUMNS] = elements.view(np.int32)


class IntegerSearch:
    """Each query's best keys so far, in ascending order."""

    def __init__(self, lists: IntegerLists, queries: np.ndarray, k: int, limit: float) -> None:
        self._lists, self._k = lists, k
        self._words, self._bases = _prepare(queries)
        self._best = _aligned((len(queries), _round_up(k, simd.KEYS)), np.int64)
        self._best[:] = _limit_key(limit)

    def visit(self, plan: Groups) -> None:
        nowhere = np.empty((0, 2), np.int64)
        self._lists.scan(self._words, self._bases, plan, self._best, self._k, nowhere)

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        shape = len(self._best), self._k
        indices, squared = np.empty(shape, np.int32), np.empty(shape)
        _unpack_keys(self._best, indices, squared)
        return indices, squared


@kernel
def _scan(
    words: np.ndarray,
    starts: np.ndarray,
    tags: np.ndarray,
    list_offsets: np.ndarray,
    queries: np.ndarray,
    bases: np.ndarray,
    plan_offsets: np.ndarray,
    plan_members: np.ndarray,
    best: np.ndarray,
    k: int,
    found: np.ndarray,
    scores: np.ndarray,
    lowest: np.ndarray,
) -> int:
    """Improve each query's k `best` keys.

    With k = 0, `best` holds only limits, and every (query, key) within them goes to `found`.
    Returns their number, even if there was no room for some.

    No view of an array outlives a branch here: numba would count references to it, atomically.
    """
    members = np.empty(_ROWS, np.int64)
    masks = np.empty(_BLOCK // simd.PANEL + 1, np.int64)
    marked = np.empty(_BLOCK // simd.PANEL + 1, np.int64)
    depth, stride, last, count = queries.shape[1], scores.shape[1], max(k - 1, 0), 0
    for number in range(len(list_offsets) - 1):
        plan_end = plan_offsets[number + 1]
        for block in range(list_offsets[number], list_offsets[number + 1], _BLOCK):
            size = min(_BLOCK, list_offsets[number + 1] - block)
            for visitor in range(plan_offsets[number], plan_end, _ROWS):
                for r in range(_ROWS):
                    members[r] = plan_members[min(visitor + r, plan_end - 1)]
                    for lane in range(_LANES):
                        lowest[r, lane] = _INT32_MAX
                for column in range(0, size, _COLUMNS):
                    tile, first = words[(block + column) // _COLUMNS], starts[block + column :]
                    into = scores[0, column:]
                    simd.score_tile(into, stride, lowest, queries, members, tile, first, depth)

                for r in range(min(_ROWS, plan_end - visitor)):
                    query = members[r]
                    base = bases[query]
                    bound = ((best[query, last] >> 32) - base) >> 1
                    least = simd.least_lane(lowest[r])
                    if least > bound:
                        continue
                    if k == 1:
                        bound = least
                    elif 1 < k <= simd.PANEL and best[query, 0] & _NOBODY == _NOBODY:
                        if k <= simd.FEW:
                            bound = min(bound, simd.bound_few(scores[r], size, k))
                        else:
                            bound = min(bound, _tight_bound(scores[r], size, least, k))

                    pending = _mark(scores[r, :size], bound, masks, marked)
                    at = 0
                    while at < pending:
                        mask = masks[at]
                        column = marked[at] + simd.lowest_bit(mask)
                        mask &= mask - 1
                        masks[at] = mask
                        at += mask == 0
                        key = ((2 * scores[r, column] + base) << 32) + tags[block + column]
                        if k:
                            simd.insert_sorted(best[query], best.shape[1], key)
                        elif key < best[query, 0]:
                            if count < len(found):
                                found[count, 0], found[count, 1] = query, key
                            count += 1
    return count


@inlined
def _tight_bound(scores: np.ndarray, size: int, least: int, k: int) -> int:
    """A value that k of the scores do not exceed, and not many more."""
    low, high = least, simd.bound_many(scores, size, k)
    if k > simd.PANEL // 2:  # with few groups to spare, that bound is loose
        for _ in range(_BISECTIONS):
            middle, passed = (low + high) // 2, 0
            for column in range(0, size, simd.PANEL):
                passed += simd.count_bits(simd.mask_at_most(scores[column:], middle))
            low, high = (low, middle) if passed >= k else (middle, high)
    return high


@inlined
def _mark(scores: np.ndarray, bound: int, masks: np.ndarray, columns: np.ndarray) -> int:
    """Note the mask and first column of each panel with a score <= bound. Returns how many."""
    count = 0
    for column in range(0, len(scores), simd.PANEL):
        mask = simd.mask_at_most(scores[column:], bound)
        masks[count], columns[count] = mask, column
        count += mask != 0
    return count


def _prepare(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The queries' words and bases."""
    elements, bases = _elements(queries), np.empty(len(queries), np.int64)
    _shift_queries(native(queries), elements, bases)
    return elements.view(np.int32), bases


@kernel
def _shift_queries(queries: np.ndarray, elements: np.ndarray, bases: np.ndarray) -> None:
    for i in range(len(queries)):
        base = np.int32(0)
        for j in range(queries.shape[1]):
            value = np.int32(queries[i, j])
            elements[i, j] = value - _SHIFT
            base = np.int32(base + (value - _SHIFT) * (value + _SHIFT - 254))
        bases[i] = base


@kernel
def _unpack_keys(keys: np.ndarray, indices: np.ndarray, squared: np.ndarray) -> None:
    for i in range(len(indices)):
        for j in range(indices.shape[1]):
            key = keys[i, j]
            indices[i, j] = key
            squared[i, j] = np.inf if key & _NOBODY == _NOBODY else key >> 32


def _limit_key(limit: float) -> int:
    """A key just above those of all anchors within the limit."""
    return int(min(limit, _INT32_MAX)) << 32 | _NOBODY


def _depth(vectors: np.ndarray) -> int:
    return _round_up(vectors.shape[1], DOT.group) // DOT.group


def _elements(vectors: np.ndarray) -> np.ndarray:
    """Zeros in the instruction's type, for the vectors padded to whole words."""
    return np.zeros((len(vectors), _depth(vectors) * DOT.group), DOT.element)


def _round_up(count: Count, unit: int) -> Count:
    return (count + unit - 1) // unit * unit


def _aligned(shape: tuple[int, ...], dtype: type[np.integer]) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)
