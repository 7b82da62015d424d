"""The features that the central solver borrows from wherever the codes are."""

from collections.abc import Callable

import numpy as np

from distrep.encoding.codes import Codes
from distrep.jit import kernel
from distrep.ragged import offsets_of

# From items, in ascending order, and boxes to each pair's sum of codes and its normalising factor.
BoxRows = Callable[[np.ndarray, np.ndarray], tuple[Codes, np.ndarray]]


class BorrowedRows:
    """Box sums, by a key for each (item, box). They grow and shrink in place, without a copy.

    So `sums` is valid only until the next change.
    """

    def __init__(self, fetch: BoxRows, box_count: int) -> None:
        self._fetch = fetch
        self._box_count = box_count
        self._anchors, self._values = np.empty(0, np.uint16), np.empty((0, 1), np.float32)
        self._anchor_count = 0
        self.clear()

    def clear(self) -> None:
        """Forget every row. The next ones take over their memory."""
        self._keys = self._lengths = np.empty(0, np.int64)
        self._scales = np.empty(0, np.float32)

    @property
    def sums(self) -> Codes:
        return Codes(offsets_of(self._lengths), self._anchors, self._values, self._anchor_count)

    @property
    def nbytes(self) -> int:
        return self._entry_bytes * int(self._lengths.sum())

    @property
    def _entry_bytes(self) -> int:
        return self._anchors.itemsize + self._values.itemsize * self._values.shape[1]

    def keys(self, items: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """`boxes` is (items, regions), and so are the keys."""
        return items[:, np.newaxis].astype(np.int64) * self._box_count + boxes

    def keep_only(self, keys: np.ndarray) -> None:
        kept = np.flatnonzero(np.isin(self._keys, keys, assume_unique=True))
        if len(kept) < len(self._keys):
            _close_gaps(self.sums, kept)
            self._keys, self._scales = self._keys[kept], self._scales[kept]
            self._lengths = self._lengths[kept]

    def borrow(self, keys: np.ndarray) -> int:
        """Fetch what is missing of these distinct, sorted keys. Returns the bytes of them all."""
        missing = keys[~np.isin(keys, self._keys, assume_unique=True)]
        if len(missing):
            self._append(missing, *self._fetch(*np.divmod(missing, self._box_count)))
        return self._entry_bytes * int(self._lengths[self.find(keys)[0]].sum())

    def find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The row of `sums` for each key, and its normalising factor."""
        order = np.argsort(self._keys, kind="stable")
        rows = order[np.searchsorted(self._keys[order], keys)]
        return rows, self._scales[rows]

    def _append(self, keys: np.ndarray, sums: Codes, scales: np.ndarray) -> None:
        if not self._anchor_count:
            self._anchors, self._values = sums.anchors[:0].copy(), sums.values[:0].copy()
            self._anchor_count = sums.anchor_count
        start = int(self._lengths.sum())
        end = start + len(sums.anchors)
        for held, new in ((self._anchors, sums.anchors), (self._values, sums.values)):
            if end > len(held):
                held.resize((end, *held.shape[1:]), refcheck=False)
            held[start:end] = new
        self._keys, self._scales = np.r_[self._keys, keys], np.r_[self._scales, scales]
        self._lengths = np.r_[self._lengths, np.diff(sums.offsets)]


@kernel
def _close_gaps(sums: Codes, kept: np.ndarray) -> None:
    """Move the kept rows to the front."""
    values, width = sums.values.ravel(), sums.values.shape[1]
    end = 0
    for row in kept:
        start, length = sums.offsets[row], sums.offsets[row + 1] - sums.offsets[row]
        if start > end:
            _move(sums.anchors[start:], sums.anchors[end:], length)
            _move(values[start * width :], values[end * width :], length * width)
        end += length


@kernel
def _move(source: np.ndarray, target: np.ndarray, count: int) -> None:
    for i in range(count):
        target[i] = source[i]
