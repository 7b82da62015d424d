"""Sums of cell codes over boxes, and the norms of those sums.

A norm does not depend on the classifier, so it is computed once for an item. The squared length of
a box's sum is a sum over the Gram matrix of the cells, which a summed-area table in both of the
matrix's directions gives in a few look-ups.
"""

import numpy as np

from distrep import simd
from distrep.encoding.codes import Codes
from distrep.encoding.rows import add_row, dot_row, dot_row_in_lanes, drain, mark, no_marks, span
from distrep.jit import inlined, kernel
from distrep.learning.windows import WindowSpace, WindowTables
from distrep.simd import LANES, aligned_zeros

# A box this much smaller than its item is empty but for rounding in the table.
_NEGLIGIBLE = 1e-12


def inverse_norms(codes: Codes, space: WindowSpace) -> np.ndarray:
    """One over the norm of each box of each item, and 0 for an empty box: (items, boxes)."""
    covers = space.tables.covers
    if space.norm == "l2":
        # Lanes pay for many cells, unless entries are vectors already.
        lanes = LANES if space.cells > LANES and codes.values.shape[1] == 1 else 1
        squares = _squared_lengths(codes, space.tables, aligned_zeros((codes.dimensions, lanes)))
    else:
        squares = _masses(codes, covers) ** 2
    filled = squares > _NEGLIGIBLE * squares.max(axis=1, keepdims=True)
    return (1 / np.sqrt(np.where(filled, squares, np.inf))).astype(np.float32)


def box_sums(codes: Codes, space: WindowSpace, items: np.ndarray, boxes: np.ndarray) -> Codes:
    """One row for each (item, box) pair. Sums of bytes are exact, and stay narrow."""
    narrow = codes.values.dtype == np.int8 and space.cells * 127 < 2**15
    total = np.zeros((codes.anchor_count, codes.values.shape[1]), np.int16 if narrow else "f4")
    offsets, anchors, values = _box_sums(codes, space.tables.covers, items, boxes, total)
    return Codes(offsets, anchors, values, codes.anchor_count)


@kernel
def _masses(codes: Codes, covers: np.ndarray) -> np.ndarray:
    boxes, cells = covers.shape
    masses = np.zeros(((len(codes.offsets) - 1) // cells, boxes))
    for row in range(len(codes.offsets) - 1):
        mass = 0.0
        for value in codes.values[codes.offsets[row] : codes.offsets[row + 1]].flat:
            mass += abs(value)
        for box in range(boxes):
            masses[row // cells, box] += mass * covers[box, row % cells]
    return masses


@kernel
def _squared_lengths(codes: Codes, tables: WindowTables, spread: np.ndarray) -> np.ndarray:
    """`spread` is zeros, (dimensions, lanes)."""
    boxes, cells = tables.covers.shape
    squares = np.zeros(((len(codes.offsets) - 1) // cells, boxes))
    gram, products = np.empty((cells + 1, cells + 1)), np.empty(LANES, np.float32)
    for item in range(len(squares)):
        gram[:] = 0
        if spread.shape[1] == 1:
            _gram(codes, item * cells, spread.ravel(), gram[1:, 1:])
        else:
            _gram_in_lanes(codes, item * cells, spread, products, gram[1:, 1:])
        for target, source in tables.steps:
            for other in range(cells + 1):
                gram[target, other] += gram[source, other]
        for target, source in tables.steps:
            for other in range(cells + 1):
                gram[other, target] += gram[other, source]
        for box in range(boxes):
            for a in range(len(tables.signs)):
                for b in range(len(tables.signs)):
                    entry = gram[tables.corners[box, a], tables.corners[box, b]]
                    squares[item, box] += tables.signs[a] * tables.signs[b] * entry
    return squares


@inlined
def _gram(codes: Codes, first: int, spread: np.ndarray, gram: np.ndarray) -> None:
    for a in range(len(gram)):
        add_row(spread, codes, first + a, np.float32(1))
        for b in range(a + 1):
            gram[a, b] = gram[b, a] = dot_row(spread, codes, first + b)
        add_row(spread, codes, first + a, np.float32(-1))


@inlined
def _gram_in_lanes(
    codes: Codes, first: int, spread: np.ndarray, products: np.ndarray, gram: np.ndarray
) -> None:
    """Each cell meets 16 others at once."""
    for start in range(0, len(gram), LANES):
        some = range(start, min(start + LANES, len(gram)))
        for a in some:
            for entry in span(codes, first + a):
                spread[codes.anchors[entry], a - start] = codes.values[entry, 0]
        for b in range(some.stop):
            simd.store(products, 0, dot_row_in_lanes(spread, codes, first + b))
            for a in some:
                gram[a, b] = gram[b, a] = products[a - start]
        for a in some:
            for entry in span(codes, first + a):
                spread[codes.anchors[entry], a - start] = 0


@kernel
def _box_sums(
    codes: Codes, covers: np.ndarray, items: np.ndarray, boxes: np.ndarray, total: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    cells, width = covers.shape[1], total.shape[1]
    room = 0
    for pair in range(len(items)):
        entries = 0
        for cell in range(cells):
            row = items[pair] * cells + cell
            entries += covers[boxes[pair], cell] * (codes.offsets[row + 1] - codes.offsets[row])
        room += min(entries, codes.anchor_count)

    offsets = np.zeros(len(items) + 1, np.int64)
    anchors = np.empty(room, codes.anchors.dtype)
    values = np.empty((room, width), total.dtype)
    flat, marks = total.ravel(), no_marks(codes.anchor_count)
    for pair in range(len(items)):
        for cell in range(cells):
            if covers[boxes[pair], cell]:
                row = items[pair] * cells + cell
                add_row(flat, codes, row, total.dtype.type(1))
                for entry in span(codes, row):
                    mark(marks, codes.anchors[entry])
        offsets[pair + 1] = drain(total, marks, anchors, values, offsets[pair])
    return offsets, anchors[: offsets[-1]], values[: offsets[-1]]
