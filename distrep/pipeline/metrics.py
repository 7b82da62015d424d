"""How well the test items were classified. One that got no label is wrong."""

from collections.abc import Sequence

import numpy as np

from distrep.pipeline.evaluate import Tested
from distrep.pipeline.records import Metrics


def measure(
    tests: Sequence[Tested], labels: np.ndarray, classes: list[str]
) -> tuple[float, Metrics]:
    """The mean per-class accuracy over all `tests` together, and the figures behind it."""
    numbers = {name: number for number, name in enumerate(classes)}
    confusions = np.zeros((len(tests), len(classes), len(classes) + 1), np.int64)
    scores = [np.full((len(test.items), len(classes)), -np.inf) for test in tests]
    for test, confusion, own in zip(tests, confusions, scores, strict=True):
        predicted = [numbers.get(verdict.label or "", len(classes)) for verdict in test.verdicts]
        np.add.at(confusion, (labels[test.items], predicted), 1)
        own[:, [numbers[name] for name in test.classes]] = _margins(test.scores)
        # An empty item has no scores, but if it gets a label at all, it is surely background.
        for row, (verdict, label) in enumerate(zip(test.verdicts, predicted, strict=True)):
            if verdict.status == "empty" and verdict.label:
                own[row, label] = np.inf

    truth = np.concatenate([labels[test.items] for test in tests])
    pooled, all_scores = confusions.sum(axis=0), np.concatenate(scores)
    by_split = [_mean(_class_accuracies(confusion)) for confusion in confusions]
    return _mean(_class_accuracies(pooled)), Metrics(
        classes=classes,
        class_accuracy=_class_accuracies(pooled),
        average_precision=[
            average_precision(all_scores[:, n], truth == n) for n in numbers.values()
        ],
        confusion=pooled.tolist(),
        accuracy_by_split=by_split,
        accuracy_spread=float(np.std(by_split, ddof=1)) if len(tests) > 1 else None,
    )


def average_precision(scores: np.ndarray, relevant: np.ndarray) -> float | None:
    """The mean, over the relevant items, of the precision among all that score as high."""
    if not relevant.any():
        return None
    thresholds = np.sort(scores[relevant])
    hits = len(thresholds) - np.searchsorted(thresholds, thresholds)
    return float(np.mean(hits / (len(scores) - np.searchsorted(np.sort(scores), thresholds))))


def _margins(scores: np.ndarray) -> np.ndarray:
    """Each class's lead over its best rival. Raw scores compare only within one item."""
    second, best = np.sort(scores, axis=1)[:, -2:].T[..., np.newaxis]
    rivals = np.where(scores == best, second, best)
    return scores - np.where(np.isfinite(rivals), rivals, 0)


def _class_accuracies(confusion: np.ndarray) -> list[float | None]:
    return [row[n] / sum(row) if any(row) else None for n, row in enumerate(confusion.tolist())]


def _mean(accuracies: list[float | None]) -> float:
    return float(np.mean([accuracy for accuracy in accuracies if accuracy is not None]))
