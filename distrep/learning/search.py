"""Exhaustive search for each class's best window.

A region's score is the sum of its cells' scores over the norm of its box. So a search is one sparse
product for the cells, a summed-area table for each region, and a few look-ups for each window.
Classes ride side by side in the lanes of a vector. The context is the same under every window, so
it is scored one region at a time for all the items, while that region's weights are in the cache.
"""

from typing import Any, NamedTuple

import numpy as np

from distrep import simd
from distrep.encoding.codes import Codes
from distrep.encoding.rows import dot_row_in_lanes, prefetch_row
from distrep.jit import inlined, kernel
from distrep.learning.boxes import box_sums, inverse_norms
from distrep.learning.lanes import Weights
from distrep.learning.windows import WindowSpace, WindowTables
from distrep.simd import LANES

# The most classes that one search proposes for an item's working set.
MAX_RIVALS = 16
# Scoring so many rows takes about as long as one takes to come from memory.
_ROWS_AHEAD = 16


class Found(NamedTuple):
    """What loss-augmented inference found, for each item.

    Attributes
    ----------
    best_windows, best_scores : (items,)
        The true class's best window.
    imputed_scores : (items,)
        The true class's score at the window imputed to the item.
    classes, windows, values : (items, rivals)
        The classes with the highest loss-augmented scores, each at its best window. The first is
        the highest. The true class competes too, at no loss.
    """

    best_windows: np.ndarray
    best_scores: np.ndarray
    imputed_scores: np.ndarray
    classes: np.ndarray
    windows: np.ndarray
    values: np.ndarray


class Searcher:
    """Some items' cell codes, ready to be searched again and again."""

    def __init__(self, codes: Codes, space: WindowSpace) -> None:
        self.codes = codes
        self.space = space
        self.scales = inverse_norms(codes, space)

    def __sizeof__(self) -> int:
        return self.codes.nbytes + self.scales.nbytes

    def best_windows(self, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
        """Each class's best score and window, both (items, classes). Ties go to the first."""
        every = len(self.space.tables.regions)
        return self._search(weights, every, np.zeros(len(self.scales), np.int64))[:2]

    def loss_augmented(
        self, weights: Weights, window_count: int, labels: np.ndarray, imputed: np.ndarray
    ) -> Found:
        """Search the first `window_count` windows, with a loss of 1 for every wrong class."""
        scores, windows, at_imputed = self._search(weights, window_count, imputed)
        truth = np.arange(len(labels)), labels
        values = scores + np.float32(1)
        values[truth] = scores[truth]
        ranked = _highest_first(values)
        flat = ranked + values.shape[1] * truth[0][:, np.newaxis]
        rivals = ranked, windows.take(flat), values.take(flat)
        return Found(windows[truth], scores[truth], at_imputed[truth], *rivals)

    def box_rows(self, items: np.ndarray, boxes: np.ndarray) -> tuple[Codes, np.ndarray]:
        """The sum of codes for each (item, box) pair, and the factor that normalises it."""
        return box_sums(self.codes, self.space, items, boxes), self.scales[items, boxes]

    def _search(
        self, weights: Weights, window_count: int, marked: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        blocks, classes, _ = weights.in_lanes
        found = np.empty((3, len(self.scales), len(blocks) * LANES), np.float32)
        tables, marked = self.space.tables, marked.astype(np.int64)
        _search(self.codes, self.scales, tables, blocks, int(window_count), marked, found)
        scores, windows, at_marked = found[:, :, :classes]
        return scores, windows.astype(np.int32), at_marked


def _highest_first(values: np.ndarray) -> np.ndarray:
    """The columns of each row's highest values. If all are wanted, one swap spares a sort."""
    if values.shape[1] > MAX_RIVALS:
        return np.argsort(-values, axis=1, kind="stable")[:, :MAX_RIVALS].astype(np.int32)
    columns = np.tile(np.arange(values.shape[1], dtype=np.int32), (len(values), 1))
    highest = values.argmax(axis=1)
    columns[np.arange(len(values)), highest], columns[:, 0] = 0, highest
    return columns


@kernel
def _search(
    codes: Codes,
    scales: np.ndarray,
    tables: WindowTables,
    blocks: np.ndarray,
    window_count: int,
    marked: np.ndarray,
    found: np.ndarray,
) -> None:
    """Fill `found` with the best scores, their windows, and the scores at the marked windows."""
    regions, cells = tables.reaches.shape
    sums = np.zeros((regions, (cells + 1) * LANES), np.float32)
    for block in range(len(blocks)):
        contexts = _context_scores(codes, scales, tables, blocks[block])
        for item in range(len(scales)):
            scale, at = scales[item], block * LANES
            _prefetch_all(scale)  # Windows read it out of order, which the CPU cannot foresee.
            for region in range(tables.context, regions):
                weights, reach = blocks[block, region], tables.reaches[region]
                _score_cells(codes, item * cells, weights, reach, sums[region])
                _integrate(sums[region], tables.steps)

            context = simd.load(LANES, contexts, item * LANES)
            best, winners = simd.full(LANES, -np.inf), simd.full(LANES, 0)
            for window in range(window_count):
                score = context + _window_score(sums, scale, tables, window)
                winners = simd.where_greater(score, best, simd.full(LANES, window), winners)
                best = simd.where_greater(score, best, score, best)
                if window == marked[item]:
                    simd.store(found[2, item], at, score)
            simd.store(found[0, item], at, best)
            simd.store(found[1, item], at, winners)


@kernel
def _context_scores(
    codes: Codes, scales: np.ndarray, tables: WindowTables, weights: np.ndarray
) -> np.ndarray:
    """What the fixed pyramid adds to each item's scores: (items x LANES,)."""
    scores, stride = np.zeros(len(scales) * LANES, np.float32), tables.covers.shape[1]
    for region in range(tables.context):
        box, own = tables.regions[0, region], weights[region]
        cells = np.flatnonzero(tables.covers[box])
        ahead = stride * max(_ROWS_AHEAD // len(cells), 1)
        if len(own) < len(codes.anchors):  # All will be needed, and they come sooner in order.
            _prefetch_all(own)
        for item in range(len(scales)):
            total = simd.full(LANES, 0)
            for cell in cells:
                row = item * stride + cell
                simd.prefetch(1, codes.offsets, row + 2 * ahead)
                prefetch_row(codes, row + ahead)
                total += dot_row_in_lanes(own, codes, row)
            total = tables.gains[region] * scales[item, box] * total
            simd.store(scores, item * LANES, simd.load(LANES, scores, item * LANES) + total)
    return scores


@kernel
def _score_cells(
    codes: Codes, first_row: int, weights: np.ndarray, wanted: np.ndarray, table: np.ndarray
) -> None:
    """Put each wanted cell's scores under one region's weights at its entry of `table`."""
    for cell in range(len(wanted)):
        score = simd.full(LANES, 0)
        if wanted[cell]:
            score = dot_row_in_lanes(weights, codes, first_row + cell)
        simd.store(table, (cell + 1) * LANES, score)


@kernel
def _integrate(table: np.ndarray, steps: np.ndarray) -> None:
    for step in range(len(steps)):
        target, source = steps[step, 0] * LANES, steps[step, 1] * LANES
        simd.store(table, target, simd.load(LANES, table, target) + simd.load(LANES, table, source))


@inlined
def _prefetch_all(values: np.ndarray) -> None:
    for at in range(0, len(values), LANES):
        simd.prefetch(1, values, at)


@inlined
def _window_score(sums: np.ndarray, scales: np.ndarray, tables: WindowTables, window: int) -> Any:
    """What a window's own regions add to the scores."""
    score = simd.full(LANES, 0)
    for region in range(tables.context, len(tables.gains)):
        box = tables.regions[window, region]
        total = simd.full(LANES, 0)
        for corner in range(len(tables.signs)):
            at = region * sums.shape[1] + tables.corners[box, corner] * LANES
            total += tables.signs[corner] * simd.load(LANES, sums, at)
        score += tables.gains[region] * scales[box] * total
    return score
