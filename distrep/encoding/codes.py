"""The sparse matrix that carries codes from the encoder to the classifiers."""

from collections.abc import Sequence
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
        blocks = self.values.astype(np.float32)[:, np.newaxis]
        shape = (self.rows, self.dimensions)
        by_cell = sparse.bsr_array((blocks, self.anchors, self.offsets), shape=shape).tocsr()
        return sparse.csr_array(by_cell.reshape(self.rows // cells, cells * self.dimensions))

    @staticmethod
    def from_scipy(matrix: sparse.sparray | np.ndarray, cells: int = 1) -> "Codes":
        """The inverse of `to_scipy`, with one value an entry."""
        items, columns = matrix.shape
        by_item = sparse.csr_array(matrix, dtype=np.float32)
        by_cell = sparse.csr_array(by_item.reshape(items * cells, columns // cells), copy=True)
        by_cell.sum_duplicates()
        return Codes(
            by_cell.indptr.astype(np.int64),
            by_cell.indices.astype(anchor_dtype(columns // cells)),
            by_cell.data[:, np.newaxis].copy(),
            columns // cells,
        )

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
