"""The constraints that the central solver keeps, and the features that it borrows for them.

A constraint is four numbers, so those of a million items fit anywhere. Their features do not. They
are fetched for one fixed batch of items at a time, and the batches are taken in groups that fit the
memory budget. When one group holds them all, a round fetches only what is new.
"""

from collections.abc import Callable, Iterator

import numpy as np

from distrep.encoding.codes import Codes
from distrep.learning.dual import Block, add_features, ascend, gram_matrices
from distrep.learning.windows import WindowTables

CONSTRAINT = np.dtype([("item", "i4"), ("label", "i4"), ("window", "i4"), ("alpha", "f8")])

# From items, in ascending order, and boxes to each pair's sum of codes and its normalising factor.
BoxRows = Callable[[np.ndarray, np.ndarray], tuple[Codes, np.ndarray]]

# A batch's own codes take this share of the budget, and its features a few times more.
_BATCH_SHARE = 1 / 32


def constraints_of(
    items: np.ndarray, labels: np.ndarray, windows: np.ndarray, alphas: np.ndarray | float = 0
) -> np.ndarray:
    constraints = np.empty(len(items), CONSTRAINT)
    constraints["item"], constraints["label"] = items, labels
    constraints["window"], constraints["alpha"] = windows, alphas
    return constraints


class BorrowedRows:
    """The box sums that one batch needs. Only those that it lacks are fetched."""

    def __init__(self, fetch: BoxRows, box_count: int) -> None:
        self._fetch = fetch
        self._box_count = box_count
        self._keys = np.empty(0, np.int64)
        self._held: list[tuple[Codes, np.ndarray]] = []

    def lookup(self, items: np.ndarray, boxes: np.ndarray) -> tuple[Codes, np.ndarray, np.ndarray]:
        """The sums, then the row and the scale of each of `boxes`, which is (items, regions)."""
        wanted = items[:, np.newaxis].astype(np.int64) * self._box_count + boxes
        keys, ranks = np.unique(wanted, return_inverse=True)
        missing = np.setdiff1d(keys, self._keys, assume_unique=True)
        if len(missing):
            kept = np.flatnonzero(np.isin(self._keys, keys, assume_unique=True))
            parts = [(sums.take(kept), scales[kept]) for sums, scales in self._held]
            parts.append(self._fetch(*np.divmod(missing, self._box_count)))
            self._keys = np.concatenate([self._keys[kept], missing])
            self._held = [
                (Codes.join([p[0] for p in parts]), np.concatenate([p[1] for p in parts]))
            ]
        ((sums, scales),) = self._held
        order = np.argsort(self._keys)
        rows = order[np.searchsorted(self._keys, keys, sorter=order)][ranks].reshape(wanted.shape)
        return sums, rows, scales[rows]


class Batch:
    """The constraints of some items, with their features, ready for dual passes.

    `truths` has a constraint for each item concerned: its label and imputed window, with its cost
    as alpha.
    """

    def __init__(
        self, constraints: np.ndarray, truths: np.ndarray, rows: BorrowedRows, tables: WindowTables
    ) -> None:
        merged = np.concatenate([truths, constraints])
        owners = np.searchsorted(truths["item"], merged["item"])
        is_rival = np.arange(len(merged)) >= len(truths)
        is_wrong = merged["label"] != truths["label"][owners]
        order = np.lexsort((merged["window"], merged["label"], is_wrong, is_rival, owners))
        self._all, self._owners = merged[order], owners[order]
        self._is_rival, self._is_wrong = is_rival[order], is_wrong[order]

        alphas = self._all["alpha"].copy()
        self._spent = np.bincount(self._owners, alphas * self._is_rival)
        alphas[~self._is_rival] = np.maximum(truths["alpha"] - self._spent, 0)
        offsets = np.append(np.flatnonzero(~self._is_rival), len(merged))
        sums, numbers, scales = rows.lookup(self._all["item"], tables.regions[self._all["window"]])
        labels = self._all["label"].copy()
        self._block = Block(offsets, labels, alphas, numbers, scales * tables.gains, sums)
        self._grams = gram_matrices(self._block)
        self.gaps = np.full(len(truths), np.inf)

        # Only the rows in use count, so that the size does not depend on what was kept before.
        entries = np.diff(sums.offsets)[np.unique(numbers)].sum()
        entry_bytes = sums.anchors.itemsize + sums.values.itemsize * sums.values.shape[1]
        self.nbytes = entries * entry_bytes + 2 * numbers.nbytes + self._grams[0].nbytes

    def add_to(self, weights: np.ndarray) -> None:
        """Add this batch's share of the weights that the multipliers stand for."""
        self._add(np.where(self._is_rival, -self._block.alphas, self._spent[self._owners]), weights)

    def move_truths(self, former: np.ndarray, weights: np.ndarray) -> None:
        """Change the weights for items whose truth was at the window `former[item]` until now.

        That window must be among the item's constraints. The multipliers stay as they are.
        """
        was_truth = ~self._is_wrong & (self._all["window"] == former[self._all["item"]])
        self._add(self._spent[self._owners] * (1.0 * ~self._is_rival - was_truth), weights)

    def ascend(self, items: np.ndarray, weights: np.ndarray, negligible: float) -> None:
        """Visit `items` in order. One whose gap is `negligible` is measured but left alone."""
        ascend(self._block, *self._grams, items, weights, self.gaps, negligible)

    def support(self) -> np.ndarray:
        """The constraints that the weights rest on. One that has become the truth is not."""
        self._all["alpha"] = self._block.alphas
        imputed = self._all["window"][~self._is_rival][self._owners]
        differs = self._is_wrong | (self._all["window"] != imputed)
        return self._all[differs & (self._block.alphas > 0)]

    def _add(self, amounts: np.ndarray, weights: np.ndarray) -> None:
        for item in np.unique(self._owners[amounts != 0]):
            first, end = self._block.offsets[item : item + 2]
            add_features(self._block, first, amounts[first:end], weights)


class Batches:
    """Deals constraints into batches, and batches into groups that fit a budget in bytes."""

    def __init__(
        self, fetch: BoxRows, tables: WindowTables, item_bytes: float, budget: float
    ) -> None:
        self._fetch = fetch
        self._tables = tables
        self._budget = budget
        self._items = int(np.clip(_BATCH_SHARE * budget / item_bytes, 1, 2**14))
        self._borrowed: dict[int, BorrowedRows] = {}

    def groups(self, constraints: np.ndarray, truths: np.ndarray) -> Iterator[list[Batch]]:
        """Both are in item order. A group is emptied when the next one is asked for."""
        numbers, starts = np.unique(constraints["item"] // self._items, return_index=True)
        kept, self._borrowed = self._borrowed, {}
        group: list[Batch] = []
        fits = True
        for number, some in zip(numbers, np.split(constraints, starts)[1:], strict=True):
            if sum(batch.nbytes for batch in group) > self._budget:
                yield group
                group.clear()
                kept.clear()
                self._borrowed.clear()
                fits = False
            rows = kept.pop(number, None) or BorrowedRows(self._fetch, len(self._tables.boxes))
            if fits:
                self._borrowed[number] = rows
            group.append(Batch(some, truths[np.unique(some["item"])], rows, self._tables))
        if group:
            yield group
