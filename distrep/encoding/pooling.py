"""Pooling responsibilities into the cells of a grid.

EM weights do not add over windows, but responsibilities do. So EM runs once for an item, and each
descriptor's responsibilities go to the cell that it lies in: as weights, or as the weighted sum of
its differences from each anchor's mean (first-order residuals, as in Jegou et al. 2010).
"""

import math

import numpy as np

from distrep.encoding.codes import Codes, anchor_dtype
from distrep.encoding.rows import drain, mark, no_marks, span
from distrep.jit import kernel
from distrep.ragged import offsets_of


def cells_of(places: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    """The cell of each place, given as shares of the item's extent. x changes fastest."""
    cells = np.zeros(len(places), np.intp)
    for axis in reversed(range(len(grid))):
        if grid[axis] > 1:
            along = (places[:, axis] * grid[axis]).astype(np.intp).clip(0, grid[axis] - 1)
            cells = cells * grid[axis] + along
    return cells


def pool(
    neighbours: np.ndarray,
    responsibilities: np.ndarray,
    cells: np.ndarray,
    grid: tuple[int, ...],
    anchor_count: int,
    residuals: tuple[np.ndarray, np.ndarray] | None = None,
) -> Codes:
    """One item's `float32` codes, a row for each cell.

    `neighbours` and `responsibilities` are (descriptors, k). `residuals` is the descriptors and
    the anchors' means; without it, the codes are weights.
    """
    cell_count = math.prod(grid)
    order = np.argsort(cells.astype(anchor_dtype(cell_count)), kind="stable")  # a radix sort
    starts = offsets_of(np.bincount(cells, minlength=cell_count))
    descriptors, means = residuals or (np.empty((0, 1), np.uint8), np.empty((0, 1), np.float32))
    room = min(neighbours.size, cell_count * anchor_count)
    codes = Codes(
        np.zeros(cell_count + 1, np.int64),
        np.empty(room, anchor_dtype(anchor_count)),
        np.empty((room, means.shape[1]), np.float32),
        anchor_count,
    )
    _pool(neighbours, responsibilities, order, starts, descriptors, means, codes)
    end = codes.offsets[-1]
    return codes._replace(anchors=codes.anchors[:end], values=codes.values[:end])


def powered(codes: Codes, power: float) -> Codes:
    """Raise magnitudes to `power`, which damps bursts of like descriptors.

    A square root or less leaves so narrow a range that bytes hold it. The largest value becomes
    127 and the item's scale is lost, which every classifier here normalises away.
    """
    magnitudes = np.abs(codes.values)
    magnitudes **= power
    if power > 0.5:
        return codes._replace(values=np.copysign(magnitudes, codes.values, out=magnitudes))
    return _in_bytes(codes, magnitudes, np.float32(127 / (magnitudes.max(initial=0) or 1)))


@kernel
def _in_bytes(codes: Codes, magnitudes: np.ndarray, scale: np.float32) -> Codes:
    """Entries that round to nothing are dropped."""
    offsets, anchors = np.zeros_like(codes.offsets), np.empty_like(codes.anchors)
    values: np.ndarray = np.empty(magnitudes.shape, np.int8)
    end = 0
    for row in range(len(offsets) - 1):
        for entry in span(codes, row):
            any_bits = np.int32(0)
            for k in range(values.shape[1]):
                level = np.int32(magnitudes[entry, k] * scale + np.float32(0.5))
                values[end, k] = -level if codes.values[entry, k] < 0 else level
                any_bits |= level
            anchors[end] = codes.anchors[entry]
            end += any_bits != 0
        offsets[row + 1] = end
    return Codes(offsets, anchors[:end], values[:end], codes.anchor_count)


@kernel
def _pool(
    neighbours: np.ndarray,
    responsibilities: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    descriptors: np.ndarray,
    means: np.ndarray,
    codes: Codes,
) -> None:
    total = np.zeros((codes.anchor_count, means.shape[1]), np.float32)
    marks = no_marks(codes.anchor_count)
    for cell in range(len(starts) - 1):
        for descriptor in order[starts[cell] : starts[cell + 1]]:
            for rank in range(neighbours.shape[1]):
                anchor, share = neighbours[descriptor, rank], responsibilities[descriptor, rank]
                if share == 0:
                    continue
                mark(marks, anchor)
                if len(means):
                    for k in range(means.shape[1]):
                        difference = np.float32(descriptors[descriptor, k]) - means[anchor, k]
                        total[anchor, k] += share * difference
                else:
                    total[anchor, 0] += share
        start = codes.offsets[cell]
        codes.offsets[cell + 1] = drain(total, marks, codes.anchors, codes.values, start)
