import numpy as np
import pytest
from sklearn.metrics import average_precision_score, balanced_accuracy_score, confusion_matrix

from distrep.pipeline import evaluate
from distrep.pipeline.metrics import measure
from distrep.pipeline.predictions import Verdict

CLASSES = ["a", "b", "c", "d"]


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("seed", range(3))
def test_metrics_are_scikit_learns(seed):
    random = np.random.default_rng(seed)
    labels = random.choice(4, 200, p=[0.5, 0.3, 0.1, 0.1])
    scores = (random.normal(size=(200, 4)) + np.eye(4)[labels]).round(1)  # with ties
    failed = random.random(200) < 0.1
    scores[failed] = -np.inf
    predicted = np.where(failed, 4, scores.argmax(axis=1))
    verdicts = np.array([Verdict("ok", name) for name in CLASSES] + [Verdict("failed")])[predicted]
    folds = np.array_split(random.permutation(200), 3)
    tests = [evaluate.Tested(f, CLASSES, list(verdicts[f]), scores[f], None) for f in folds]

    accuracy, metrics = measure(tests, labels, CLASSES)
    assert accuracy == pytest.approx(balanced_accuracy_score(labels, predicted))
    assert metrics.confusion == confusion_matrix(labels, predicted)[:4].tolist()
    margins = np.full((200, 4), -99.0)
    for n in range(4):
        margins[~failed, n] = scores[~failed, n] - np.delete(scores[~failed], n, 1).max(axis=1)
    precisions = average_precision_score(np.eye(4)[labels], margins, average=None)
    assert metrics.average_precision == pytest.approx(precisions)
    by_fold = [balanced_accuracy_score(labels[fold], predicted[fold]) for fold in folds]
    assert metrics.accuracy_by_split == pytest.approx(by_fold)
    assert metrics.accuracy_spread == pytest.approx(np.std(by_fold, ddof=1))


def test_an_untested_class_has_no_accuracy_and_an_untrained_one_is_wrong():
    verdicts = [Verdict("ok", "a"), Verdict("ok", "c")]
    tested = evaluate.Tested(np.arange(2), ["a", "c"], verdicts, np.eye(2), None)
    accuracy, metrics = measure([tested], np.array([0, 1]), CLASSES[:3])
    assert (accuracy, metrics.class_accuracy) == (0.5, [1, 0, None])
