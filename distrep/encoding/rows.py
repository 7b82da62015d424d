"""The few operations on sparse rows that pooling and learning are built from.

Rows are summed in a dense scratch array, with one bit for each anchor that has been touched.
Reading the bits back lists those anchors in order, without a sort.
"""

from typing import Any

import numpy as np

from distrep import simd
from distrep.encoding.codes import Codes
from distrep.jit import inlined, kernel
from distrep.simd import LANES

# The cache lines that a row of 256 narrow entries touches. The CPU foresees the rest of a long one.
_ANCHOR_LINES, _VALUE_LINES = 9, 5


@inlined
def span(codes: Codes, row: int) -> range:
    """A row's entries. They are unsigned, which spares numba's check for negative indices."""
    return range(np.uint64(codes.offsets[row]), np.uint64(codes.offsets[row + 1]))


@inlined
def prefetch_row(codes: Codes, row: int) -> None:
    """For rows that are read too far apart for the CPU to foresee them."""
    start = codes.offsets[min(row, len(codes.offsets) - 1)]
    simd.prefetch(_ANCHOR_LINES, codes.anchors, start)
    simd.prefetch(_VALUE_LINES, codes.values, start * codes.values.shape[1])


@inlined
def dot_row(dense: np.ndarray, codes: Codes, row: int) -> np.float32:
    """The product of a flat `float32` vector and one sparse row."""
    width = np.uint64(codes.values.shape[1])
    total = np.float32(0)
    if width == 1:
        for entry in span(codes, row):
            total += dense[codes.anchors[entry]] * np.float32(codes.values[entry, 0])
    else:
        for entry in span(codes, row):
            start = codes.anchors[entry] * width
            for k in range(width):
                total += dense[start + np.uint64(k)] * np.float32(codes.values[entry, k])
    return total


@inlined
def add_row(dense: np.ndarray, codes: Codes, row: int, times: np.number) -> None:
    """Add a multiple of one sparse row to a flat vector. `times` has the vector's type."""
    width = np.uint64(codes.values.shape[1])
    if width == 1:
        for entry in span(codes, row):
            dense[codes.anchors[entry]] += times * codes.values[entry, 0]
    else:
        for entry in span(codes, row):
            start = codes.anchors[entry] * width
            for k in range(width):
                dense[start + np.uint64(k)] += times * codes.values[entry, k]


@inlined
def dot_row_in_lanes(dense: np.ndarray, codes: Codes, row: int) -> Any:
    """`dot_row` for the vectors that lie side by side in a flat (dimensions x LANES) array."""
    width = codes.values.shape[1]
    # The sums take turns, so that an addition need not wait for the one before.
    a = b = c = d = simd.full(LANES, 0)
    if width == 1:
        for entry in span(codes, row):
            term = codes.values[entry, 0] * simd.load(LANES, dense, codes.anchors[entry] * LANES)
            a, b, c, d = b, c, d, a + term
    else:
        for entry in span(codes, row):
            for k in range(width):
                at = (codes.anchors[entry] * width + k) * LANES
                a, b, c, d = b, c, d, a + codes.values[entry, k] * simd.load(LANES, dense, at)
    return (a + b) + (c + d)


@inlined
def add_row_in_lanes(dense: np.ndarray, codes: Codes, row: int, times: Any) -> None:
    """`add_row` with a multiple for each lane, for rows of one value an entry."""
    for entry in span(codes, row):
        at = codes.anchors[entry] * LANES
        simd.store(dense, at, simd.load(LANES, dense, at) + codes.values[entry, 0] * times)


@kernel
def no_marks(anchor_count: int) -> np.ndarray:
    return np.zeros(anchor_count // 64 + 1, np.uint64)


@inlined
def mark(marks: np.ndarray, anchor: int) -> None:
    bit = np.uint64(anchor)
    marks[bit >> np.uint64(6)] |= np.uint64(1) << (bit & np.uint64(63))


@kernel
def drain(
    total: np.ndarray, marks: np.ndarray, anchors: np.ndarray, values: np.ndarray, start: int
) -> int:
    """Move the marked entries of `total` to a sparse row from `start` on. Returns the row's end."""
    end = start
    for word in range(len(marks)):
        bits = marks[word]
        marks[word] = 0
        while bits:
            anchors[end] = 64 * word + simd.lowest_bit(bits)
            bits &= bits - np.uint64(1)
            end += 1
    if total.shape[1] == 1:
        for entry in range(start, end):
            values[entry, 0], total[anchors[entry], 0] = total[anchors[entry], 0], 0
    else:
        for entry in range(start, end):
            source, target = total[anchors[entry]], values[entry]
            for k in range(len(source)):
                target[k], source[k] = source[k], 0
    return end
