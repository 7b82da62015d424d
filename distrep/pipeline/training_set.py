"""The items that a trial trains on, with their labels as numbers."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distrep.errors import InputError
from distrep.pipeline.duplicates import in_key_order
from distrep.pipeline.extraction import Extraction
from distrep.pipeline.splits import Plan, Trial
from distrep.settings import Recipe

logger = logging.getLogger(__name__)

_CLASSES_NAMED = 10


class Labelled(NamedTuple):
    """The extracted items, with each one's label as an index into `classes`."""

    extraction: Extraction
    classes: list[str]
    labels: np.ndarray

    @staticmethod
    def of(extraction: Extraction) -> "Labelled":
        names = [item.label or "" for item in extraction.items]
        numbers = {name: number for number, name in enumerate(sorted(set(names)))}
        return Labelled(extraction, list(numbers), np.array([numbers[name] for name in names]))


@dataclass(frozen=True)
class TrainingSet:
    """Items that have descriptors, in the order of their keys.

    Attributes
    ----------
    labels : indices into `classes`
    units : items with one number are held out together
    background : the class that needs no evidence, if the source has it
    """

    items: np.ndarray
    keys: list[str]
    labels: np.ndarray
    classes: list[str]
    units: np.ndarray
    background: str | None


def training_set(data: Labelled, trial: Trial, units: np.ndarray, recipe: Recipe) -> TrainingSet:
    usable = trial.train[data.extraction.counts[trial.train] > 0]
    items = in_key_order(data.extraction, usable, data.labels)
    present, labels = np.unique(data.labels[items], return_inverse=True)
    classes = [data.classes[label] for label in present]
    if len(classes) < 2:
        found = f"only '{classes[0]}' has" if classes else "none has"
        raise InputError(f"training needs two classes, but {found} training items with descriptors")
    background = recipe.source.background if recipe.source.background in data.classes else None
    ranks = np.unique(units[items], return_inverse=True)[1]
    keys = data.extraction.keys[items].tolist()
    return TrainingSet(items, keys, labels, classes, ranks, background)


def warn_of_gaps(data: Labelled, plan: Plan, examples: list[TrainingSet], recipe: Recipe) -> None:
    always_trained = set.intersection(*(set(each.classes) for each in examples))
    if untrained := set(data.classes) - always_trained - {recipe.source.background}:
        logger.warning("no training items with descriptors in: %s", _listed(untrained))
    tested = np.unique(np.concatenate([data.labels[trial.test] for trial in plan.trials]))
    untested = set(data.classes) - {data.classes[label] for label in tested}
    if untested and recipe.split.test_share != 0:
        logger.warning("no test items, and so no accuracy, in: %s", _listed(untested))


def _listed(classes: set[str]) -> str:
    more = len(classes) - _CLASSES_NAMED
    return ", ".join(sorted(classes)[:_CLASSES_NAMED]) + (f" and {more:,} more" if more > 0 else "")
