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
1. keeps only the tiles with a score that can beat its k-th best so far;
2. with no neighbours yet, takes a bound from the scores that little more than k of them pass;
3. marks the scores that pass, and inserts those among its sorted keys without a branch.
"""

from typing import NamedTuple, TypeVar

import numpy as np

from distrep.anchors import tiles
from distrep.anchors.checks import native
from distrep.anchors.dot import DOT
from distrep.anchors.lists import Groups, Pairs
from distrep.jit import inlined, kernel
from distrep.ragged import offsets_of
from distrep.simd import aligned_zeros, lowest_bit

Count = TypeVar("Count", int, np.ndarray)

_INT32_MAX = 2**31 - 1
MAX_WIDTH = _INT32_MAX // 255**2  # so that squared distances fit in 31 bits
MAX_NEIGHBOURS = 2048  # an insertion takes time in proportion to k

_ROWS, _COLUMNS, _SHIFT = DOT.rows, DOT.columns, DOT.query_shift
_BLOCK = 1024  # anchors: their scores fit in the first-level cache, their words in the second
_NOBODY = 2**32 - 1  # the index in a key that holds only a limit; -1 as an int32
_FIRST_ROUND = 2  # lists visited before the others, to tighten each query's bound
_BISECTIONS = 5
_PAIRS_EXPECTED = 2**23


class _Packed(NamedTuple):
    """Anchors in tiles, with each one's first score and tag, and where each list starts."""

    words: np.ndarray
    starts: np.ndarray
    tags: np.ndarray
    offsets: np.ndarray


class _Batch(NamedTuple):
    """Queries, and the k `best` keys of each so far.

    With k = 0, `best` holds only limits, and every (query, key) within them goes to `found`.
    """

    words: np.ndarray
    bases: np.ndarray
    best: np.ndarray
    k: int
    found: np.ndarray

    @staticmethod
    def of(queries: np.ndarray, best: np.ndarray, k: int, found: np.ndarray) -> "_Batch":
        queries = native(queries)
        return _Batch(_words(queries), _bases(queries), best, k, found)


class _Scratch(NamedTuple):
    """For each of a few queries: its bound, and the scores and first columns of the tiles it keeps.

    `masks` and `panels` are one query's, for the panels of those scores that pass its bound.
    """

    members: np.ndarray
    bounds: np.ndarray
    kept: np.ndarray
    scores: np.ndarray
    columns: np.ndarray
    masks: np.ndarray
    panels: np.ndarray

    @staticmethod
    def new() -> "_Scratch":
        members, kept = np.empty((2, _ROWS), np.int64)
        scores = aligned_zeros((_ROWS, _BLOCK + tiles.PANEL), np.int32)  # rows must not alias
        columns = np.empty((_ROWS, scores.shape[1] // _COLUMNS), np.int64)
        marks = np.empty((2, _BLOCK // tiles.PANEL + 1), np.int64)
        return _Scratch(members, np.empty(_ROWS, np.int32), kept, scores, columns, *marks)


class IntegerLists:
    """uint8 anchors, packed for this CPU's dot instruction. Lists are padded to whole panels."""

    def __init__(self, anchors: np.ndarray, lists: Groups) -> None:
        sizes = np.diff(lists.offsets)
        offsets = offsets_of(_round_up(sizes, tiles.PANEL))
        places = np.arange(len(anchors)) + np.repeat(offsets[:-1] - lists.offsets[:-1], sizes)
        count = offsets[-1]
        words = aligned_zeros((count // _COLUMNS, _depth(anchors), _COLUMNS), np.int32)
        starts = aligned_zeros((count,), np.int32)
        starts[:] = _INT32_MAX  # padding scores above every bound
        self._packed = _Packed(words, starts, np.zeros(count, np.int64), offsets)
        for first in range(0, len(anchors), 8 * _BLOCK):
            part = slice(first, first + 8 * _BLOCK)
            self._pack(anchors[lists.members[part]], lists.members[part], places[part])

    def nearest(
        self, queries: np.ndarray, k: int, limit: float | np.ndarray, visits: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`limit` is one for all the queries, or one for each."""
        best = _limit_keys(limit, (len(queries), 1 if k == 1 else _round_up(k, tiles.KEYS)))
        batch = _Batch.of(queries, best, k, np.empty((0, 2), np.int64))
        for some in (visits[:, :_FIRST_ROUND], visits[:, _FIRST_ROUND:]):
            if some.size:
                self._visit(batch, some)
        return _unpacked(best, k)

    def pairs(self, queries: np.ndarray, limit: float | np.ndarray, visits: np.ndarray) -> Pairs:
        found = np.empty((min(_PAIRS_EXPECTED, len(queries) * len(self._packed.tags)), 2), np.int64)
        batch = _Batch.of(queries, _limit_keys(limit, (len(queries), 1)), 0, found)
        if (count := self._visit(batch, visits)) > len(found):
            found = np.empty((count, 2), np.int64)
            self._visit(batch._replace(found=found), visits)
        rows, keys = found[:count].T
        return Pairs(rows.astype(np.int32), keys.astype(np.int32), (keys >> 32) * 1.0)

    def _visit(self, batch: _Batch, visits: np.ndarray) -> int:
        plan = Groups.of(visits, len(self._packed.offsets) - 1)
        return _scan(self._packed, batch, plan, _Scratch.new())

    def _pack(self, anchors: np.ndarray, indices: np.ndarray, places: np.ndarray) -> None:
        words, starts, tags, _ = self._packed
        values = anchors.astype(np.int16)
        norms = np.einsum("ij,ij->i", values - _SHIFT, values - _SHIFT, dtype=np.int32)
        starts[places] = norms >> 1
        tags[places] = (norms & 1).astype(np.int64) << 32 | indices
        elements = _elements(anchors)
        elements[:, : anchors.shape[1]] = 127 - values
        words[places // _COLUMNS, :, places % _COLUMNS] = elements.view(np.int32)


@kernel
def _scan(anchors: _Packed, batch: _Batch, plan: Groups, scratch: _Scratch) -> int:
    """Take each list to the queries that `plan` names. Counts all pairs, with room or not."""
    count = 0
    for number in range(len(anchors.offsets) - 1):
        end, last = anchors.offsets[number + 1], plan.offsets[number + 1] - 1
        for block in range(anchors.offsets[number], end, _BLOCK):
            for first in range(plan.offsets[number], last + 1, _ROWS):
                for row in range(_ROWS):
                    scratch.members[row] = plan.members[min(first + row, last)]
                _score_block(anchors, block, min(block + _BLOCK, end), batch, scratch)
                for row in range(min(_ROWS, last + 1 - first)):
                    if scratch.kept[row]:
                        count = _take_best(anchors.tags, batch, scratch, row, count)
    return count


@inlined
def _score_block(anchors: _Packed, start: int, end: int, batch: _Batch, scratch: _Scratch) -> None:
    members, bounds, kept, scores, columns, _, _ = scratch
    for row in range(_ROWS):
        worst = batch.best[members[row], max(batch.k - 1, 0)] >> 32
        bounds[row], kept[row] = (worst - batch.bases[members[row]]) >> 1, 0
    words, starts, queries, stride = anchors.words, anchors.starts, batch.words, scores.shape[1]
    depth = queries.shape[1]
    for column in range(start, end, _COLUMNS):
        tiles.score_tile(
            words, starts, column, queries, members, depth, bounds, kept, scores, columns, stride
        )


@inlined
def _take_best(tags: np.ndarray, batch: _Batch, scratch: _Scratch, row: int, count: int) -> int:
    """The last two steps, for one query. Returns `count`, raised by the pairs found."""
    query, scores, masks, k = scratch.members[row], scratch.scores[row], scratch.masks, batch.k
    best, bound, size = batch.best[query], int(scratch.bounds[row]), scratch.kept[row]
    while size % tiles.PANEL:
        scores[size], size = _INT32_MAX, size + 1
    if 0 < k <= tiles.PANEL and best[0] & _NOBODY == _NOBODY:
        bound = min(bound, _tight_bound(scores, size, k))

    at, pending = 0, _mark(scores, size, bound, masks, scratch.panels)
    while at < pending:
        mask = masks[at]
        place = scratch.panels[at] + lowest_bit(mask)
        masks[at] = mask = mask & (mask - 1)
        at += mask == 0
        column = scratch.columns[row, place // _COLUMNS] + place % _COLUMNS
        key = ((2 * scores[place] + batch.bases[query]) << 32) + tags[column]
        if k == 1:
            best[0] = min(best[0], key)
        elif k:
            tiles.insert_sorted(best, len(best), key)
        elif key < best[0]:
            if count < len(batch.found):
                batch.found[count, 0], batch.found[count, 1] = query, key
            count += 1
    return count


@inlined
def _tight_bound(scores: np.ndarray, size: int, k: int) -> int:
    """A value that k of the scores do not exceed, and not many more."""
    if k == 1:
        return tiles.least_score(scores, size)
    if k <= tiles.FEW:
        return tiles.bound_few(scores, size, k)
    low, high = tiles.least_score(scores, size), tiles.bound_many(scores, size, k)
    if k > tiles.PANEL // 2:  # with few groups to spare, that bound is loose
        for _ in range(_BISECTIONS):
            middle, passed = (low + high) // 2, 0
            for column in range(0, size, tiles.PANEL):
                passed += tiles.count_bits(tiles.mask_at_most(scores[column:], middle))
            low, high = (low, middle) if passed >= k else (middle, high)
    return high


@inlined
def _mark(scores: np.ndarray, size: int, bound: int, masks: np.ndarray, columns: np.ndarray) -> int:
    """Note the mask and first column of each panel with a score <= bound. Returns how many."""
    count = 0
    for column in range(0, size, tiles.PANEL):
        mask = tiles.mask_at_most(scores[column:], bound)
        masks[count], columns[count] = mask, column
        count += mask != 0
    return count


def _words(queries: np.ndarray) -> np.ndarray:
    """Queries that suit the instruction are not copied: that would be much of a small search."""
    elements = queries
    if _SHIFT or DOT.element is not np.int8 or queries.shape[1] % DOT.group:
        elements = _elements(queries)
        np.subtract(queries, _SHIFT, out=elements[:, : queries.shape[1]], casting="unsafe")
    words = np.require(elements.view(np.int32), requirements="A")
    words.flags.writeable = False
    return words


@kernel
def _bases(queries: np.ndarray) -> np.ndarray:
    bases = np.empty(len(queries), np.int64)
    for i in range(len(queries)):
        base = np.int32(0)
        for j in range(queries.shape[1]):
            value = np.int32(queries[i, j])
            base = np.int32(base + (value - _SHIFT) * (value + _SHIFT - 254))
        bases[i] = base
    return bases


@kernel
def _unpacked(keys: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    indices, squared = np.empty((len(keys), k), np.int32), np.empty((len(keys), k))
    for i in range(len(keys)):
        for j in range(k):
            key = keys[i, j]
            indices[i, j] = key
            squared[i, j] = np.inf if key & _NOBODY == _NOBODY else key >> 32
    return indices, squared


def _limit_keys(limit: float | np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """For each query, a row of keys just above those of all anchors within its limit."""
    keys = aligned_zeros(shape, np.int64)
    keys.T[:] = np.minimum(limit, _INT32_MAX).astype(np.int64) << 32 | _NOBODY
    return keys


def _depth(vectors: np.ndarray) -> int:
    return _round_up(vectors.shape[1], DOT.group) // DOT.group


def _elements(vectors: np.ndarray) -> np.ndarray:
    """Zeros in the instruction's type, for the vectors padded to whole words."""
    return np.zeros((len(vectors), _depth(vectors) * DOT.group), DOT.element)


def _round_up(count: Count, unit: int) -> Count:
    return (count + unit - 1) // unit * unit
