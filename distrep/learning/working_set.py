"""The constraints that the central solver keeps, and its passes over them.

A constraint is four numbers, so those of a million items fit anywhere. Their features do not. They
are borrowed for one batch of items at a time, and the batches are taken in groups. Two groups fit
the memory budget, so that one can be fetched during the passes over another. When one group holds
them all, a round fetches only what is new.

All features share a large common part, so one item's multipliers can rise only as others' fall.
Items that never meet in a pass settle that very slowly. So a pass mixes the items of its whole
group, and the batches are grouped anew in each round.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from distrep.learning.borrowed import BorrowedRows, BoxRows
from distrep.learning.dual import Block, add_features, ascend
from distrep.learning.lanes import LaneWeights
from distrep.learning.windows import WindowTables

CONSTRAINT = np.dtype([("item", "i4"), ("label", "i4"), ("window", "i4"), ("alpha", "f8")])

# A batch's own codes take this share of a group's bytes, and its features a few times more.
_BATCH_SHARE = 1 / 32
# What a group holds for each region of each constraint, and for each constraint, beside the sums.
_BYTES_PER_REGION = 40
_BYTES_PER_CONSTRAINT = 128


def constraints_of(
    items: np.ndarray, labels: np.ndarray, windows: np.ndarray, alphas: np.ndarray | float = 0
) -> np.ndarray:
    constraints = np.empty(len(items), CONSTRAINT)
    constraints["item"], constraints["label"] = items, labels
    constraints["window"], constraints["alpha"] = windows, alphas
    return constraints


def joined(parts: Iterable[np.ndarray]) -> np.ndarray:
    """As bytes: NumPy would copy constraints field by field, which takes many times as long."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(CONSTRAINT)


class Group:
    """The constraints of some items, with their features, ready for dual passes.

    `truths` has a constraint for each item concerned, in order: its label and imputed window, with
    its cost as alpha.
    """

    def __init__(
        self, constraints: np.ndarray, truths: np.ndarray, rows: BorrowedRows, tables: WindowTables
    ) -> None:
        merged = joined([truths, constraints])
        owners = np.r_[: len(truths), _firsts(constraints["item"]).cumsum() - 1]
        is_rival = np.arange(len(merged)) >= len(truths)
        is_wrong = merged["label"] != truths["label"][owners]
        # Stable, and an item's constraints come sorted by class and window.
        order = np.argsort(4 * owners + 2 * is_wrong + is_rival, kind="stable")
        self._all, self._owners = merged.take(order), owners[order]
        self._is_rival, self._is_wrong = is_rival[order], is_wrong[order]

        alphas = self._all["alpha"].copy()
        self._spent = np.bincount(self._owners, alphas * self._is_rival)
        alphas[~self._is_rival] = np.maximum(truths["alpha"] - self._spent, 0)
        offsets = np.append(np.flatnonzero(~self._is_rival), len(merged))
        numbers, scales = rows.find(
            rows.keys(self._all["item"], tables.regions[self._all["window"]])
        )
        labels = self._all["label"].copy()
        self._block = Block(offsets, labels, alphas, numbers, scales * tables.gains, rows.sums)

    def add_to(self, weights: LaneWeights) -> None:
        """Add this group's share of the weights that the multipliers stand for."""
        amounts = np.where(self._is_rival, -self._block.alphas, self._spent[self._owners])
        add_features(self._block, amounts, weights)

    def move_truths(self, former: np.ndarray, weights: LaneWeights) -> None:
        """Change the weights for items whose truth was at the window `former[item]` until now.

        That window must be among the item's constraints. The multipliers stay as they are.
        """
        was_truth = ~self._is_wrong & (self._all["window"] == former[self._all["item"]])
        amounts = self._spent[self._owners] * (1.0 * ~self._is_rival - was_truth)
        if amounts.any():
            add_features(self._block, amounts, weights)

    def ascend(self, weights: LaneWeights, goal: float, random: np.random.Generator) -> None:
        ascend(self._block, weights, goal, random.integers(2**63, dtype=np.uint64))

    def support(self) -> np.ndarray:
        """The constraints that the weights rest on. One that has become the truth is not."""
        self._all["alpha"] = self._block.alphas
        imputed = self._all["window"][~self._is_rival][self._owners]
        differs = self._is_wrong | (self._all["window"] != imputed)
        return self._all.compress(differs & (self._block.alphas > 0))


class Groups:
    """Deals constraints into groups, two of which fit a budget in bytes."""

    def __init__(
        self, fetch: BoxRows, tables: WindowTables, item_bytes: float, budget: float
    ) -> None:
        self._rows, self._spare = (BorrowedRows(fetch, len(tables.boxes)) for _ in range(2))
        self._tables = tables
        self._group_bytes = budget / 2
        self._batch_items = int(np.clip(_BATCH_SHARE * self._group_bytes / item_bytes, 1, 2**14))

    def of(
        self, constraints: np.ndarray, truths: np.ndarray, random: np.random.Generator
    ) -> Iterator[Group]:
        """`truths` has every item's. A group is valid until the next but one is asked for."""
        constraints = constraints.take(_distinct_in_order(constraints))
        starts = np.flatnonzero(_firsts(constraints["item"] // self._batch_items))
        batches = np.split(constraints, starts)[1:]
        keys = [self._distinct_keys(batch, truths) for batch in batches]
        self._rows.keep_only(np.concatenate([np.empty(0, np.int64), *keys]))

        overhead = _BYTES_PER_CONSTRAINT + _BYTES_PER_REGION * len(self._tables.gains)
        members: list[int] = []
        used = 0
        for done, number in enumerate(random.permutation(len(batches)), 1):
            used += self._rows.borrow(keys[number]) + overhead * len(batches[number])
            members.append(number)
            if self._rows.nbytes > self._group_bytes:  # The last round's rows no longer all fit.
                self._rows.keep_only(np.concatenate([keys[member] for member in members]))
            if used > self._group_bytes or done == len(batches):
                some = joined(batches[member] for member in sorted(members))
                yield Group(some, _truths_of(some, truths), self._rows, self._tables)
                if len(members) < len(batches):
                    self._rows, self._spare = self._spare, self._rows
                    self._rows.clear()
                members, used = [], 0

    def _distinct_keys(self, batch: np.ndarray, truths: np.ndarray) -> np.ndarray:
        """Most constraints share their window with others of their item."""
        own, count = _truths_of(batch, truths), np.int64(len(self._tables.regions))
        pairs = np.concatenate([count * each["item"] + each["window"] for each in (own, batch)])
        items, windows = np.divmod(_distinct(np.sort(pairs)), count)
        return _distinct(np.sort(self._rows.keys(items, self._tables.regions[windows]), axis=None))


def _distinct_in_order(constraints: np.ndarray) -> np.ndarray:
    """By item, class and window, with only the first of any that are the same in all three."""
    columns = constraints["item"], constraints["label"], constraints["window"]
    keys = np.ravel_multi_index(columns, [column.max(initial=0) + 1 for column in columns])
    order = np.argsort(keys, kind="stable")
    return order.compress(_firsts(keys.take(order)))


def _truths_of(constraints: np.ndarray, truths: np.ndarray) -> np.ndarray:
    return truths.take(_distinct(constraints["item"]))


def _distinct(ordered: np.ndarray) -> np.ndarray:
    return ordered.compress(_firsts(ordered))


def _firsts(ordered: np.ndarray) -> np.ndarray:
    """Whether each value differs from the one before."""
    firsts = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=firsts[1:])
    return firsts
