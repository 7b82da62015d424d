"""The figures that follow from a confusion matrix."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from distrep.pipeline.records import Metrics

_Z = 1.959964  # for 95%
_CLASSES_IN_MATRIX = 32
_CLASSES_LISTED = 2000
_PAIRS = 8


class ClassRow(NamedTuple):
    name: str
    tested: int
    precision: float | None
    recall: float | None
    average_precision: float | None


class Pair(NamedTuple):
    """So many items of `truth`, which are this share of that class, were taken for `label`."""

    truth: str
    label: str
    items: int
    share: float


class Matrix(NamedTuple):
    """A row is a true class. Columns past `classes` gather what is left of each row."""

    classes: list[str]
    columns: list[str]
    counts: list[list[int]]


class Accuracy(NamedTuple):
    """`interval` is for the mean per class. `overall` counts every test alike."""

    interval: tuple[float, float]
    overall: float
    tests: int
    rows: list[ClassRow]
    matrix: Matrix
    pairs: list[Pair]

    @staticmethod
    def of(metrics: Metrics, distinct: Mapping[str | None, int]) -> "Accuracy":
        """`distinct` is the number of different items that were tested in each class."""
        confusion = np.array(metrics.confusion)
        tested, right = confusion.sum(axis=1), confusion.diagonal()
        items = np.array([distinct.get(name, 0) for name in metrics.classes])
        some = tested > 0
        return Accuracy(
            mean_interval(right[some] / tested[some], items[some]),
            right.sum() / tested.sum(),
            int(tested.sum()),
            _rows(metrics, confusion),
            _matrix(metrics.classes, confusion),
            _pairs(metrics.classes, confusion),
        )


def mean_interval(shares: np.ndarray, trials: np.ndarray) -> tuple[float, float]:
    """A 95% interval for the mean of independent proportions (Price and Bonett 2004).

    It is Wald's, after two successes and two failures are shared out over the proportions. So it
    keeps a width when every item is right.
    """
    added = 2 / len(shares)
    padded = trials + 2 * added
    adjusted = (shares * trials + added) / padded
    reach = _Z * np.sqrt((adjusted * (1 - adjusted) / padded).sum()) / len(shares)
    low = min(adjusted.mean() - reach, shares.mean())
    high = max(adjusted.mean() + reach, shares.mean())
    return max(float(low), 0.0), min(float(high), 1.0)


def _rows(metrics: Metrics, confusion: np.ndarray) -> list[ClassRow]:
    """The weakest class first."""
    right, claimed = confusion.diagonal().tolist(), confusion.sum(axis=0).tolist()
    rows = [
        ClassRow(
            name,
            tested,
            right[n] / claimed[n] if claimed[n] else None,
            metrics.class_accuracy[n],
            metrics.average_precision[n],
        )
        for n, (name, tested) in enumerate(
            zip(metrics.classes, confusion.sum(axis=1).tolist(), strict=True)
        )
    ]
    return sorted(rows, key=lambda row: (row.recall is None, row.recall))[:_CLASSES_LISTED]


def _mistakes(confusion: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The true and predicted class of each kind of mistake, the commonest first."""
    truths, labels = np.nonzero(confusion[:, :-1])
    truths, labels = truths[truths != labels], labels[truths != labels]
    order = np.argsort(-confusion[truths, labels], kind="stable")
    return truths[order], labels[order]


def _pairs(classes: list[str], confusion: np.ndarray) -> list[Pair]:
    truths, labels = _mistakes(confusion)
    return [
        Pair(classes[t], classes[p], int(confusion[t, p]), confusion[t, p] / confusion[t].sum())
        for t, p in zip(truths[:_PAIRS], labels[:_PAIRS], strict=True)
    ]


def _matrix(classes: list[str], confusion: np.ndarray) -> Matrix:
    """Of many classes, those in the commonest mistakes."""
    by_need = [*np.column_stack(_mistakes(confusion)).ravel().tolist(), *range(len(classes))]
    shown = sorted(list(dict.fromkeys(by_need))[:_CLASSES_IN_MATRIX])
    rows, names = confusion[shown], [classes[number] for number in shown]
    others = rows[:, :-1].sum(axis=1) - rows[:, shown].sum(axis=1)
    rest = {"other classes": others, "no label": rows[:, -1]}
    rest = {name: counts for name, counts in rest.items() if counts.any()}
    counts = np.column_stack([rows[:, shown], *rest.values()])
    return Matrix(names, [*names, *rest], counts.tolist())
