"""Dealing items to the sides of a split, and remembering them so that old items never move."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import xxhash

from distrep.errors import InputError
from distrep.hashing import row_hashes
from distrep.learning.folds import UNDEALT, deal
from distrep.pipeline.job import Job
from distrep.ragged import ranks_within
from distrep.settings import Split
from distrep.store.store import Arrays

logger = logging.getLogger(__name__)

DEFAULT_TEST_SHARE = 0.25
TRAIN, TEST, UNUSED = range(3)
# Nothing can compute a lost memory again, so it is stored twice.
_COPIES = ("all", "copy")
# Those of a divided group cannot train. Past this share, the groups themselves must have changed.
_MOST_DIVIDED = 0.25


class Deck(NamedTuple):
    """The items to deal. Each array has an entry for each item.

    Attributes
    ----------
    groups : the first item of its group in the source
    components : items with one number are dealt together
    usable : whether it has descriptors. Those without have no effect on where the others go.
    contents : the hash of its key. Files without descriptors are often equal, so theirs is `ids`.
    ids : the hash of its id
    """

    labels: np.ndarray
    groups: np.ndarray
    components: np.ndarray
    usable: np.ndarray
    contents: np.ndarray
    ids: np.ndarray

    def tickets(self, seed: int) -> np.ndarray:
        """A random number for each item, which is in the upper half if it is not usable."""
        return _mixed(self.contents, seed) >> 1 | (~self.usable).astype(np.uint64) << 63

    def units(self, seed: int) -> np.ndarray:
        """The components, numbered in a random order."""
        lowest = np.full(self.components.max() + 1, np.iinfo(np.uint64).max)
        np.minimum.at(lowest, self.components, self.tickets(seed))
        # Mixed again, or a large unit would tend to come first.
        ranks = np.empty(len(lowest), np.int64)
        ranks[np.argsort(_mixed(lowest, seed) >> 1 | lowest >> 63 << 63)] = np.arange(len(lowest))
        return ranks[self.components]


def hashes(texts: Iterable[str]) -> np.ndarray:
    encoded = (text.encode(errors="surrogatepass") for text in texts)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, encoded), np.uint64)


def share_to_test(split: Split) -> float:
    return DEFAULT_TEST_SHARE if split.test_share is None else split.test_share


def remembered_sides(job: Job, place: str, deck: Deck, split: Split, seed: int) -> np.ndarray:
    """Each item's side or fold, (repeats, items). It is known by its content, or else by its id."""
    commits = job.use(place)
    memory: Arrays = {
        "names": np.empty(0, np.uint64),
        "owners": np.empty(0, np.uint64),
        "sides": np.empty((0, split.repeats), np.int32),
    }
    if commits:
        memory = job.store.read(next(iter(commits.values())))
    sides = _recalled(deck, memory)
    if _divided_share(deck, sides[0], split) > _MOST_DIVIDED:
        logger.warning("the groups no longer suit the last split, so the items are split anew")
        sides[:] = UNDEALT
    for repeat, row in enumerate(sides):
        if (row == UNDEALT).any():
            _deal_new(deck, row, split, seed + (repeat << 33))

    by_content = {"names": deck.contents, "owners": deck.contents, "sides": sides.T}
    sources = by_content, by_content | {"names": deck.ids}, memory
    joined = {name: np.concatenate([each[name] for each in sources]) for name in memory}
    firsts = np.unique(joined["names"], return_index=True)[1]
    kept = {name: joined[name][firsts].astype(memory[name].dtype) for name in memory}
    for copy in _COPIES:
        if copy not in commits or not all(np.array_equal(kept[n], memory[n]) for n in memory):
            job.store.write(place, copy, kept)
    return sides


def _recalled(deck: Deck, memory: Arrays) -> np.ndarray:
    """An id whose last owner is still here has passed to another item, as row numbers do."""
    rows, known = np.full(len(deck.ids), -1), memory["names"]
    if len(known):
        by_id, by_content = (
            np.searchsorted(known, n) % len(known) for n in (deck.ids, deck.contents)
        )
        edited = (known[by_id] == deck.ids) & ~np.isin(memory["owners"][by_id], deck.contents)
        rows = np.select([known[by_content] == deck.contents, edited], [by_content, by_id], -1)
    return np.vstack([memory["sides"], np.full(memory["sides"].shape[1], UNDEALT)])[rows].T.copy()


def _divided_share(deck: Deck, sides: np.ndarray, split: Split) -> float:
    """Of the items that have a side, those in a group that has several."""
    groups, sides = deck.groups[sides != UNDEALT], sides[sides != UNDEALT]
    places = sides if split.folds else sides == TEST
    any_member = np.zeros(len(deck.groups), places.dtype)
    any_member[groups] = places
    return np.isin(groups, groups[places != any_member[groups]]).sum() / max(len(groups), 1)


def _mixed(words: np.ndarray, seed: int) -> np.ndarray:
    return row_hashes(words[:, np.newaxis], str(seed))


def _deal_new(deck: Deck, sides: np.ndarray, split: Split, seed: int) -> None:
    """Usable items go first, so that they fall as they would without the others."""
    units = deck.units(seed)
    for some in (deck.usable, np.ones(len(sides), bool)):
        if (sides[some] != UNDEALT).all():
            continue
        own = units[some], deck.labels[some]
        joined = _joined_to_old(units[some], sides[some], split)
        if isinstance(split.folds, int):
            joined = deal(*own, [1 / split.folds] * split.folds, joined)
        elif not (split.per_class or split.groups):
            joined = deal(*own, [1 - share_to_test(split), share_to_test(split)], joined)
        elif some is deck.usable:
            _fill_quotas(*own, deck.tickets(seed)[some], joined, split)
        sides[some] = np.where(joined == UNDEALT, TEST, joined)


def _joined_to_old(units: np.ndarray, sides: np.ndarray, split: Split) -> np.ndarray:
    """New items join the old ones of their unit."""
    none = np.iinfo(sides.dtype).max
    lowest = np.full(units.max() + 1, none)
    np.minimum.at(lowest, units, np.where(sides == UNDEALT, none, sides))
    joined = np.where(lowest == none, UNDEALT, lowest)[units]
    if split.per_class:
        joined[joined == TRAIN] = UNUSED
    return np.where(sides == UNDEALT, joined, sides)


def _fill_quotas(
    units: np.ndarray, labels: np.ndarray, tickets: np.ndarray, sides: np.ndarray, split: Split
) -> None:
    """Take units while a quota is short, and train on as many of their items as it allows."""
    short = (split.per_class or len(labels)) - np.bincount(labels, sides == TRAIN)
    if split.groups:
        taken = _groups_taken(units, labels, sides, split.groups)
    else:
        taken = _units_taken(units, labels, sides, short)
    items = np.flatnonzero(np.isin(units, taken) & (sides == UNDEALT))
    items = items[np.argsort(tickets[items])]
    sides[items] = np.where(ranks_within(labels[items]) < short[labels[items]], TRAIN, UNUSED)
    if not np.isin(sides, (UNDEALT, TEST)).any():
        raise InputError("split.per_class or split.groups is so large that nothing is left to test")


def _groups_taken(
    units: np.ndarray, labels: np.ndarray, sides: np.ndarray, count: int
) -> np.ndarray:
    """`count` groups in all; or of each class, if no group has items of two classes."""
    numbers, firsts, group_of = np.unique(units, return_index=True, return_inverse=True)
    classes = labels[firsts] * (labels[firsts][group_of] == labels).all()
    short = count - np.bincount(classes, np.isin(numbers, units[sides == TRAIN]))
    free = np.flatnonzero(sides[firsts] == UNDEALT)
    return numbers[free[ranks_within(classes[free]) < short[classes[free]]]]


def _units_taken(
    units: np.ndarray, labels: np.ndarray, sides: np.ndarray, short: np.ndarray
) -> np.ndarray:
    """For each class, the first units that hold as many items as it is short of."""
    free = np.flatnonzero(sides == UNDEALT)
    free = free[np.argsort(units[free], kind="stable")]
    return units[free[ranks_within(labels[free]) < short[labels[free]]]]
