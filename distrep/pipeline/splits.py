"""Deciding which items train and which test.

A *unit* is a set of items that are dealt together: a group, joined with whatever duplicates or
overlaps its members. Units are dealt in an order that the seed and their contents decide. The store
remembers each item's side, so that old items stay where they were when the data set changes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from distrep.errors import InputError
from distrep.pipeline.extraction import Extraction
from distrep.pipeline.job import Job
from distrep.pipeline.overlaps import Overlaps
from distrep.pipeline.sides import TEST, TRAIN, Deck, hashes, remembered_sides, share_to_test
from distrep.settings import Recipe, Split
from distrep.sources.items import Item
from distrep.store.store import shelf

_VERSION = 3


class Trial(NamedTuple):
    """Item numbers to train on and to test."""

    train: np.ndarray
    test: np.ndarray


class Plan(NamedTuple):
    """The trials to run, the first of which gives the run's model.

    `leaks` has (test item, training item) for each duplicate that the source's own split tests.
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


def uses_own_split(items: Sequence[Item], split: Split) -> bool:
    """The source's, unless a setting asks for another."""
    return split == Split() and items[0].split is not None


def most_training_items(items: Sequence[Item], split: Split) -> int:
    if uses_own_split(items, split):
        return sum(item.split == "train" for item in items)
    if split.per_class:
        return min(split.per_class * len({item.label for item in items}), len(items))
    if split.folds or split.groups:
        return len(items)
    return round(len(items) * (1 - share_to_test(split)))


def plan_trials(
    job: Job, extraction: Extraction, labels: np.ndarray, duplicates: np.ndarray, recipe: Recipe
) -> Plan:
    split, items = recipe.split, extraction.items
    groups, overlaps = _group_leaders(items), Overlaps(extraction, labels)
    ties = np.concatenate([np.column_stack([np.arange(len(items)), groups]), duplicates])
    inseparable = _components(ties, len(items))
    deck = _deck(extraction, labels, groups, np.concatenate([ties, overlaps.links()]))
    everything, units = Trial(np.arange(len(items)), np.arange(0)), deck.units(recipe.seed)
    if split.test_share == 0:
        return Plan([everything], units, "all items train, and none test", duplicates[:0])
    if uses_own_split(items, split):
        tests = np.array([item.split == "test" for item in items])
        trial = Trial(np.flatnonzero(~tests), np.flatnonzero(tests))
        account = f"as the source gives it: {_sizes(trial)}"
        if divided := len(np.intersect1d(groups[tests], groups[~tests])):
            account += f"; {_counted(divided, 'group')} on both sides"
        leaks = _leaks(trial, _components(duplicates, len(items)), overlaps)
        return Plan([trial], units, account, leaks)

    grouped = any(item.group for item in items)
    if split.folds == "groups":
        sides = inseparable[np.newaxis]
    else:
        with job.stage("split"):
            source = recipe.source.classes, recipe.source.group_pattern
            place = shelf("split", _VERSION, split, recipe.seed, source)
            sides = remembered_sides(job, place, deck, split, recipe.seed)
    if split.folds:
        masks = [(sides[0] != fold, sides[0] == fold) for fold in _folds(sides[0], split)]
    else:
        masks = [(row == TRAIN, row == TEST) for row in sides]
    trials = [_kept_apart(train, test, inseparable, overlaps) for train, test in masks]

    account = _way(split, trials) + ("; no group divided" if grouped else "")
    if len(duplicates):
        account += f"; {_counted(len(duplicates), 'pair')} of duplicates kept together"
    if left_out := max(m.sum() - len(t.train) for (m, _), t in zip(masks, trials, strict=True)):
        account += f"; {left_out:,} left out of training, being like test items or in their group"
    return Plan([everything] * bool(split.folds) + trials, units, account, duplicates[:0])


def _group_leaders(items: Sequence[Item]) -> np.ndarray:
    """The first item of each item's group."""
    firsts: dict[str, int] = {}
    return np.array(
        [firsts.setdefault(item.group, n) if item.group else n for n, item in enumerate(items)]
    )


def _deck(
    extraction: Extraction, labels: np.ndarray, groups: np.ndarray, links: np.ndarray
) -> Deck:
    usable, ids = extraction.counts > 0, ~hashes(item.id for item in extraction.items)
    contents = np.where(usable, hashes(extraction.keys), ids)
    return Deck(labels, groups, _components(links, len(groups)), usable, contents, ids)


def _components(links: np.ndarray, count: int) -> np.ndarray:
    graph = sparse.coo_array((np.ones(len(links), bool), tuple(links.T)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def _leaks(trial: Trial, components: np.ndarray, overlaps: Overlaps) -> np.ndarray:
    trained = np.full(len(components), -1)
    trained[components[trial.train]] = trial.train
    alike = np.maximum(trained[components], overlaps.partners(trial.train))
    pairs = np.column_stack([trial.test, alike[trial.test]])
    return pairs[pairs[:, 1] >= 0]


def _folds(sides: np.ndarray, split: Split) -> np.ndarray:
    folds = np.unique(sides)
    if len(folds) < (split.folds if isinstance(split.folds, int) else 2):
        raise InputError(
            "there are too few groups or distinct items for these folds: "
            f"with duplicates kept together, only {len(folds)}"
        )
    return folds


def _kept_apart(
    train: np.ndarray, test: np.ndarray, components: np.ndarray, overlaps: Overlaps
) -> Trial:
    """A new item can join old ones of both sides. They keep their sides, but do not train."""
    tested = np.flatnonzero(test)
    touching = np.isin(components, components[tested]) | (overlaps.partners(tested) >= 0)
    return Trial(np.flatnonzero(train & ~touching), tested)


def _way(split: Split, trials: list[Trial]) -> str:
    if split.folds:
        return (
            f"{len(trials)} {'folds by group' if split.folds == 'groups' else 'stratified folds'}"
        )
    if split.per_class or split.groups:
        items = [f"{_counted(split.per_class, 'item')} a class"] if split.per_class else []
        way = " from ".join(items + ([_counted(split.groups, "group")] if split.groups else []))
    else:
        way = f"a stratified {100 * share_to_test(split):.3g}% held out"
    if split.repeats > 1:
        return f"{way}, {split.repeats} times at random"
    return f"{way}: {_sizes(trials[0])}"


def _sizes(trial: Trial) -> str:
    return f"{len(trial.train):,} train and {len(trial.test):,} test"


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"
