"""Choosing C and calibrating probabilities, both on training items that a fit has not seen."""

import logging
from collections.abc import Iterator
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from distrep.learning.calibration import Calibration, fit_calibration
from distrep.learning.folds import deal
from distrep.settings import Train

logger = logging.getLogger(__name__)
Classifier_co = TypeVar("Classifier_co", covariant=True)

_FOLDS = 5
# Calibration holds out one fold after another, until it has seen this many of every class.
_ENOUGH = 10


class Learner(Protocol[Classifier_co]):
    """Trains on fixed items. `costs` is each item's C, and an item of no cost is held out."""

    def trial_scores(self, costs: np.ndarray) -> np.ndarray:
        """Every item's score for every class, after a fit that need not be exact."""

    def fit(self, costs: np.ndarray) -> Classifier_co: ...


class Selection(NamedTuple):
    c: float
    calibration: Calibration | None
    costs: np.ndarray


def item_costs(labels: np.ndarray, c: float, balanced: bool) -> np.ndarray:
    """What a unit of slack costs each item. Balanced, every class has the same total."""
    if not balanced:
        return np.full(len(labels), float(c))
    counts = np.bincount(labels)
    return c * len(labels) / np.count_nonzero(counts) / counts[labels]


def select(learner: Learner, labels: np.ndarray, units: np.ndarray, settings: Train) -> Selection:
    """Cross-validate if there are several values of C, and calibrate if that is asked for.

    Items with one number in `units` are held out together. Equal accuracies go to the lowest C.
    """
    candidates = sorted(settings.c) if isinstance(settings.c, tuple) else [settings.c]
    masks = []
    if len(candidates) > 1 or settings.calibrate:
        masks = list(_folds(labels, units, every=len(candidates) > 1))
        if not masks:
            logger.warning("with one item a class, none can be held out to calibrate or choose C")
    if not masks:
        return Selection(candidates[0], None, item_costs(labels, candidates[0], settings.balanced))

    truth = np.concatenate([labels[mask] for mask in masks])
    trials = []
    for c in candidates:
        costs = item_costs(labels, c, settings.balanced)
        scores = np.concatenate([learner.trial_scores(costs * ~mask)[mask] for mask in masks])
        accuracy = np.average(scores.argmax(axis=1) == truth, weights=1 / np.bincount(truth)[truth])
        trials.append((accuracy, c, costs, scores))
    _, c, costs, scores = max(trials, key=lambda trial: trial[0])
    calibration = (
        fit_calibration(scores, truth, np.bincount(labels)) if settings.calibrate else None
    )
    return Selection(c, calibration, costs)


def _folds(labels: np.ndarray, units: np.ndarray, every: bool) -> Iterator[np.ndarray]:
    """Masks of held-out items. A class that is all one unit is divided, or it would never be."""
    counts = np.bincount(labels)
    firsts = np.unique(labels, return_index=True)[1]
    undivided = np.bincount(labels, units != units[firsts][labels]) == 0
    units = np.where(undivided[labels], units.max() + 1 + np.arange(len(units)), units)
    folds = deal(units, labels, [1 / _FOLDS] * _FOLDS)
    seen = np.zeros_like(counts)
    for fold in range(_FOLDS):
        held = np.bincount(labels[folds == fold], minlength=len(counts))
        mask = (folds == fold) & (held < counts)[labels]
        if mask.any():
            yield mask
        seen += held
        if not every and (seen >= np.minimum(counts, _ENOUGH)).all():
            return
