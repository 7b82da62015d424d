"""Deciding which items train and which test.

A *unit* is a set of items that must stay together: a group, joined with whatever duplicates its
members. Units are dealt in an order that the seed and their contents decide. The store remembers
each item's side, so that old items stay where they were when the data set changes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xxhash
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from distrep.errors import InputError
from distrep.learning.folds import UNDEALT, deal
from distrep.pipeline.extract import Extraction
from distrep.pipeline.job import Job
from distrep.settings import Recipe, Split
from distrep.sources.items import Item
from distrep.store.store import Arrays, shelf

DEFAULT_TEST_SHARE = 0.25
_TRAIN, _TEST, _UNUSED = range(3)


class Trial(NamedTuple):
    """Item numbers to train on and to test."""

    train: np.ndarray
    test: np.ndarray


class Plan(NamedTuple):
    """The trials to run, the first of which gives the run's model.

    `leaks` lists the pairs of duplicates that the source's own split puts on both sides.
    """

    trials: list[Trial]
    units: np.ndarray
    account: str
    leaks: np.ndarray


def check_split(items: Sequence[Item], split: Split) -> None:
    """Refuse what is wrong whatever the files hold."""
    stray = next((item for item in items if item.group is None), None)
    if stray and (split.folds == "groups" or split.groups):
        raise InputError(
            f"{stray.path}: it has no group to split by: "
            "add a group column, or set source.group_pattern"
        )


def most_training_items(items: Sequence[Item], split: Split) -> int:
    if split == Split() and items[0].split:
        return sum(item.split == "train" for item in items)
    if split.per_class:
        return split.per_class * len({item.label for item in items})
    return (
        len(items) if split.folds or split.groups else round(len(items) * (1 - _test_share(split)))
    )


def plan_trials(
    job: Job, extraction: Extraction, labels: np.ndarray, duplicates: np.ndarray, recipe: Recipe
) -> Plan:
    split, items = recipe.split, extraction.items
    everything = Trial(np.arange(len(items)), np.arange(0))
    components = _components(items, duplicates)
    units = _shuffled(components, extraction, recipe.seed)
    if split.test_share == 0:
        return Plan([everything], units, "all items train, and none test", duplicates[:0])
    if split == Split() and items[0].split:
        tests = np.array([item.split == "test" for item in items])
        trial = Trial(np.flatnonzero(~tests), np.flatnonzero(tests))
        leaks = duplicates[tests[duplicates[:, 0]] != tests[duplicates[:, 1]]]
        return Plan([trial], units, "as the source gives it", leaks)

    if split.folds == "groups":
        sides = components[np.newaxis]
    else:
        with job.stage("split"):
            sides = _sides(job, extraction, labels, components, recipe)
    if split.folds:
        folds = np.unique(sides)
        if len(folds) < (2 if split.folds == "groups" else split.folds):
            raise InputError(
                f"there are only {len(folds)} groups or distinct items to make folds of"
            )
        trials = [
            everything,
            *(Trial(*map(np.flatnonzero, (sides != f, sides == f))) for f in folds),
        ]
    else:
        trials = [Trial(*map(np.flatnonzero, (row == _TRAIN, row == _TEST))) for row in sides]
    return Plan(trials, units, _account(split, len(trials), items, len(duplicates)), duplicates[:0])


def _account(split: Split, trials: int, items: Sequence[Item], duplicates: int) -> str:
    if split.folds:
        way = f"{trials - 1} " + (
            "folds by group" if split.folds == "groups" else "stratified folds"
        )
    elif split.per_class or split.groups:
        quotas = [(split.per_class, "items a class"), (split.groups, "groups")]
        way = " from ".join(f"{count} {what}" for count, what in quotas if count) + " train"
    else:
        way = f"a stratified {_test_share(split):.0%} held out"
    way += f", {split.repeats} times at random" if split.repeats > 1 else ""
    way += "; no group divided" if any(item.group for item in items) else ""
    return f"{way}; {duplicates} pairs of duplicates kept together"


def _test_share(split: Split) -> float:
    return DEFAULT_TEST_SHARE if split.test_share is None else split.test_share


def _components(items: Sequence[Item], duplicates: np.ndarray) -> np.ndarray:
    firsts: dict[str, int] = {}
    leaders = [
        firsts.setdefault(item.group, n) if item.group else n for n, item in enumerate(items)
    ]
    links = np.concatenate([np.column_stack([np.arange(len(items)), leaders]), duplicates])
    graph = sparse.coo_array((np.ones(len(links), bool), tuple(links.T)), shape=(len(items),) * 2)
    return connected_components(graph, directed=False)[1]


def _hashes(texts: Sequence[str] | np.ndarray, seed: int = 0) -> np.ndarray:
    return np.array([xxhash.xxh3_64_intdigest(text.encode(), seed) for text in texts], np.uint64)


def _shuffled(components: np.ndarray, extraction: Extraction, seed: int) -> np.ndarray:
    """Number the units in a random order, on which failed items have no effect."""
    tickets = _hashes(extraction.keys, seed) >> 1
    tickets[list(extraction.failures)] |= np.uint64(1 << 63)
    lowest = np.full(components.max() + 1, np.iinfo(np.uint64).max)
    np.minimum.at(lowest, components, tickets)
    # Hashed again, or a large unit would tend to come first.
    lowest = (lowest * np.uint64(0x9E3779B97F4A7C15)) >> 1 | (lowest >> 63 << 63)
    return np.argsort(np.argsort(lowest))[components]


def _sides(
    job: Job, extraction: Extraction, labels: np.ndarray, components: np.ndarray, recipe: Recipe
) -> np.ndarray:
    """Each item's side in each repeat. An item is known by its content, or else by its id."""
    split, items = recipe.split, extraction.items
    place = shelf(
        "split", split, recipe.seed, any(item.group for item in items), recipe.source.classes
    )
    commit = job.use(place).get("all")
    blank: Arrays = {
        "names": np.empty(0, np.uint64),
        "sides": np.empty((0, split.repeats), np.int32),
    }
    memory = job.store.read(commit) if commit else blank
    rows = dict(zip(memory["names"].tolist(), range(len(memory["names"])), strict=True))
    by_content, by_id = _hashes(extraction.keys), _hashes([item.id for item in items], 1)
    known = [
        rows.get(a, rows.get(b, -1))
        for a, b in zip(by_content.tolist(), by_id.tolist(), strict=True)
    ]
    sides = np.vstack([memory["sides"], np.full(split.repeats, UNDEALT)])[known].T.copy()

    readable = np.ones(len(items), bool)
    readable[list(extraction.failures)] = False
    for repeat, row in enumerate(sides):
        units = _shuffled(components, extraction, recipe.seed + (repeat << 33))
        # Failed items go last, so that the others fall as they would without them.
        for some in (readable, np.ones(len(items), bool)):
            row[some] = _dealt(units[some], labels[some], row[some], split, some is readable)

    names = np.concatenate([by_content, by_id, memory["names"]])
    names, firsts = np.unique(names, return_index=True)
    table = np.concatenate([sides.T, sides.T, memory["sides"]])[firsts].astype(np.int32)
    if not np.array_equal(table, memory["sides"]):
        job.store.write(place, "all", {"names": names, "sides": table})
    return sides


def _dealt(
    units: np.ndarray, labels: np.ndarray, sides: np.ndarray, split: Split, may_train: bool
) -> np.ndarray:
    sides = _joined_to_old(units, sides, split)
    if isinstance(split.folds, int):
        return deal(units, labels, [1 / split.folds] * split.folds, sides)
    if not (split.per_class or split.groups):
        return deal(units, labels, [1 - _test_share(split), _test_share(split)], sides)
    if may_train:
        _fill_quotas(units, labels, sides, split)
    return np.where(sides == UNDEALT, _TEST, sides)


def _joined_to_old(units: np.ndarray, sides: np.ndarray, split: Split) -> np.ndarray:
    """New items join the old ones of their unit. If those are on both sides, all of them train."""
    none = np.iinfo(sides.dtype).max
    lowest = np.full(units.max() + 1, none)
    np.minimum.at(lowest, units, np.where(sides == UNDEALT, none, sides))
    joined = np.where(lowest == none, UNDEALT, lowest)[units]
    if split.per_class:
        return np.where((joined == _TRAIN) & (sides != _TRAIN), _UNUSED, joined)
    return joined


def _fill_quotas(units: np.ndarray, labels: np.ndarray, sides: np.ndarray, split: Split) -> None:
    """Take units for training while a quota is short. What they hold beyond it goes unused."""
    short = (split.per_class or len(labels)) - np.bincount(labels, sides == _TRAIN)
    groups_short = (split.groups or 0) - len(np.unique(units[sides == _TRAIN]))
    waiting = np.flatnonzero(sides == UNDEALT)
    waiting = waiting[np.argsort(units[waiting], kind="stable")]
    for members in np.split(waiting, np.unique(units[waiting], return_index=True)[1])[1:]:
        if groups_short > 0 if split.groups else (short[labels[members]] > 0).any():
            groups_short -= 1
            for item in members:
                sides[item] = _TRAIN if short[labels[item]] > 0 else _UNUSED
                short[labels[item]] -= 1
    if not np.isin(sides, (UNDEALT, _TEST)).any():
        raise InputError("split.per_class or split.groups is so large that nothing is left to test")
