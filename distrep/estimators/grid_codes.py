"""The matrix that carries its grid from the encoder to a classifier."""

from typing import Any

import numpy as np
from scipy import sparse


class GridCodes(sparse.csr_array):
    """A SciPy CSR array with a row for each item, and the cells of a grid side by side.

    A `Pipeline` passes nothing but the matrix from step to step, so the matrix itself says how it
    is laid out. It still does after its rows are selected, or it is copied, cast or pickled.
    Whatever else is made from it has no grid: give the classifier's `grid` then.

    Attributes
    ----------
    grid : tuple of int, or None
        Cells along x, y and perhaps time. x changes fastest.
    extents : ndarray of shape (items, axes, 2), or None
        Where each item starts and ends along those axes, in the units of its positions.
    """

    grid: tuple[int, ...] | None = None
    extents: np.ndarray | None = None

    @staticmethod
    def of(
        matrix: sparse.csr_array, grid: tuple[int, ...] | None, extents: np.ndarray | None
    ) -> "GridCodes":
        codes = GridCodes(matrix)
        codes.grid, codes.extents = grid, extents
        return codes

    def copy(self) -> "GridCodes":
        return GridCodes.of(super().copy(), self.grid, self.extents)

    def astype(self, *args: Any, **options: Any) -> "GridCodes":
        return GridCodes.of(super().astype(*args, **options), self.grid, self.extents)

    def __getitem__(self, key: Any) -> Any:
        taken = super().__getitem__(key)
        rows, columns = key if isinstance(key, tuple) and len(key) == 2 else (key, ...)
        whole = columns is ... or (isinstance(columns, slice) and columns == slice(None))
        if not whole or taken.ndim != 2 or self.extents is None:
            return taken
        return GridCodes.of(taken, self.grid, self.extents[rows])
