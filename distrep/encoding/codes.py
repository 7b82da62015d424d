"""The sparse matrix that carries codes from the encoder to the classifiers."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from distrep.ragged import joined_offsets, offsets_of, take_rows


class Codes(NamedTuple):
    """Sparse rows over the anchors: one for each cell of each item, or for each box of cells.

    This is SciPy's block-sparse layout, in a form that kernels take whole, and with the narrow
    types that SciPy would widen.

    Attributes
    ----------
    offsets : int64 ndarray of shape (rows + 1,)
    anchors : unsigned ndarray of shape (entries,)
        Ascending within a row.
    values : ndarray of shape (entries, width)
        A weight for each entry, or a vector of residuals.
    anchor_count : int
    """

    offsets: np.ndarray
    anchors: np.ndarray
    values: np.ndarray
    anchor_count: int

    @property
    def rows(self) -> int:
        return len(self.offsets) - 1

    @property
    def dimensions(self) -> int:
        return self.anchor_count * self.values.shape[1]

    @property
    def nbytes(self) -> int:
        return self.offsets.nbytes + self.anchors.nbytes + self.values.nbytes

    def take(self, items: np.ndarray, cells: int = 1) -> "Codes":
        """The rows of `items`, each of which has `cells` rows."""
        lengths = np.diff(self.offsets).reshape(-1, cells)[items]
        return Codes(
            offsets_of(lengths.ravel()),
            take_rows(self.anchors, self.offsets[::cells], items),
            take_rows(self.values, self.offsets[::cells], items),
            self.anchor_count,
        )

    def to_scipy(self, cells: int = 1) -> sparse.csr_array:
        """A `float32` matrix with a row for each item, and its cells side by side."""
        width, shape = self.values.shape[1], (self.rows // cells, cells * self.dimensions)
        index_type = sparse.get_index_dtype(maxval=max(shape[1], self.values.size))
        starts = (np.arange(self.rows) % cells * self.anchor_count).astype(index_type)
        columns = starts.repeat(np.diff(self.offsets)) + self.anchors.astype(index_type)
        if width > 1:
            columns = (columns[:, np.newaxis] * width + np.arange(width, dtype=index_type)).ravel()
        offsets = (self.offsets[::cells] * width).astype(index_type)
        return sparse.csr_array((self.values.astype(np.float32).ravel(), columns, offsets), shape)

    @staticmethod
    def from_scipy(matrix: sparse.csr_array, cells: int = 1) -> "Codes":
        """The inverse of `to_scipy`, with one value an entry. Rows are sorted, with no repeats."""
        anchor_count = matrix.shape[1] // cells
        anchors, offsets = matrix.indices, matrix.indptr.astype(np.int64)
        if cells > 1:
            starts = np.arange(cells, dtype=anchors.dtype) * anchor_count
            firsts = [a + anchors[a:b].searchsorted(starts) for a, b in pairwise(offsets.tolist())]
            anchors, offsets = anchors % anchor_count, np.concatenate([*firsts, offsets[-1:]])
        values = np.require(matrix.data, np.float32, ["C", "W"]).reshape(-1, 1)
        return Codes(offsets, anchors.astype(anchor_dtype(anchor_count)), values, anchor_count)

    @staticmethod
    def join(parts: Sequence["Codes"]) -> "Codes":
        if len(parts) == 1:
            return parts[0]
        return Codes(
            joined_offsets([part.offsets for part in parts]),
            np.concatenate([part.anchors for part in parts]),
            np.concatenate([part.values for part in parts]),
            parts[0].anchor_count,
        )


def anchor_dtype(anchor_count: int) -> type[np.unsignedinteger]:
    return np.uint16 if anchor_count <= 2**16 else np.uint32
