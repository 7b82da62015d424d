import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax

from distrep.encoding.codes import Codes
from distrep.learning.calibration import fit_calibration
from distrep.learning.learners import KernelLearner, LatentLearner
from distrep.learning.search import Searcher
from distrep.learning.selection import select
from distrep.learning.solver import Examples
from distrep.learning.windows import WindowSpace
from distrep.settings import Train


def test_calibration_recovers_the_model_that_made_the_labels():
    random = np.random.default_rng(0)
    scores = random.normal(size=(20_000, 3))
    truth = softmax(2.5 * scores + [0, -1, -3], axis=1)
    labels = (truth.cumsum(axis=1) < random.random((len(scores), 1))).sum(axis=1)
    calibration = fit_calibration(scores, labels, np.bincount(labels))
    assert np.abs(calibration.probabilities(scores) - truth).max() < 0.04


def test_scores_that_say_nothing_give_the_real_class_frequencies():
    labels = np.array([0] * 20 + [1] * 20)
    calibration = fit_calibration(np.zeros((40, 2)), labels, counts=np.array([990, 10]))
    assert calibration.probabilities(np.zeros((1, 2)))[0] == pytest.approx([0.99, 0.01])


def test_a_few_right_answers_do_not_make_it_certain():
    labels = np.arange(6) % 2
    scores = np.eye(2)[labels]
    chances = fit_calibration(scores, labels, np.array([15, 15])).probabilities(scores)
    assert 0.8 < chances[0, 0] < 0.995


class Watched(KernelLearner):
    def __init__(self, gram, labels):
        super().__init__(gram, labels)
        self.held_out = []

    def trial_scores(self, costs):
        self.held_out.append(costs == 0)
        return super().trial_scores(costs)


def rings(items):
    """Two classes that a narrow Gaussian kernel separates only when C is large."""
    random = np.random.default_rng(0)
    points = random.uniform(-1, 1, (items, 2))
    gram = np.exp(-0.2 * ((points[:, np.newaxis] - points) ** 2).sum(axis=2))
    return gram, (np.square(points).sum(axis=1) > 0.6).astype(int)


def test_cross_validation_picks_the_better_c_and_holds_units_out_whole():
    gram, labels = rings(150)
    learner, units = Watched(gram, labels), np.arange(150) // 3
    assert select(learner, labels, units, Train(c=(300, 0.001))).c == 300
    assert np.sum(learner.held_out[:5], axis=0).tolist() == [1] * 150
    assert all(np.ptp(mask.reshape(-1, 3) * 1, axis=1).max() == 0 for mask in learner.held_out)


def test_a_later_trial_knows_nothing_of_the_items_that_it_holds_out():
    # Each item has an anchor to itself, so only an item that was trained on can score.
    space, labels = WindowSpace.of(Train(), (1, 1)), np.arange(20) % 2
    searcher = Searcher(Codes.from_scipy(sparse.eye_array(20, format="csr")), space)
    learner = LatentLearner(Examples.in_memory(searcher, labels), space, Train(), seed=0)
    for fold in range(5):
        held_out = np.arange(20) % 5 == fold
        scores = learner.trial_scores(3.0 * ~held_out)
        assert scores.any(axis=1).tolist() == (~held_out).tolist()


@pytest.mark.parametrize(("items", "trials"), [(300, 1), (20, 5)])
def test_calibration_holds_out_only_as_many_folds_as_it_needs(items, trials):
    gram, labels = rings(items)
    labels = labels if items > 20 else np.arange(items) % 2
    learner = Watched(gram, labels)
    assert select(learner, labels, np.arange(items), Train()).calibration is not None
    assert len(learner.held_out) == trials


def test_with_one_item_a_class_nothing_can_be_held_out():
    labels = np.arange(3)
    assert select(KernelLearner(np.eye(3), labels), labels, labels, Train()).calibration is None


def test_scores_that_mislead_do_not_reverse_the_probabilities():
    labels = np.arange(20) % 2
    scores = np.eye(2)[1 - labels]
    chances = fit_calibration(scores, labels, np.array([30, 10])).probabilities(scores)
    assert chances[:, 0] == pytest.approx(np.full(20, 0.75))


def test_a_class_that_is_one_group_is_held_out_too():
    gram, labels = rings(100)
    learner = Watched(gram, labels)
    select(learner, labels, np.where(labels == 1, 100, np.arange(100)), Train())
    assert set(labels[learner.held_out[0]]) == {0, 1}


def test_new_class_sizes_move_the_odds_in_proportion():
    even = fit_calibration(np.zeros((4, 2)), np.arange(4) % 2, np.array([10, 10]))
    grown = even.rebalanced(np.array([10, 10]), np.array([90, 10]))
    assert grown.probabilities(np.zeros((1, 2)))[0] == pytest.approx([0.9, 0.1])
