from itertools import chain, pairwise

import numpy as np
import pytest
from naive import as_codes, examples_of, latent_objective, planted, window_features
from sklearn.datasets import load_digits
from sklearn.svm import LinearSVC

from distrep.learning import dual
from distrep.learning.learners import LatentLearner
from distrep.learning.linear import LinearClassifier
from distrep.learning.selection import item_costs
from distrep.learning.solver import Solver, State
from distrep.learning.windows import WindowSpace
from distrep.settings import Train

ONE_WINDOW = WindowSpace(grid=(1, 1))


def states(dense, labels, space, costs, gap, start=None, **settings):
    solver = Solver(examples_of(dense, labels, space), space, Train(**settings), seed=0)
    state = start(solver) if start else solver.cold_start()
    visited = [state]
    while not state.done:
        visited.append(state := solver.round(state, costs, gap))
    return visited


@pytest.fixture(scope="module")
def flat_digits():
    data = load_digits()
    rows = data.data[:400] / np.linalg.norm(data.data[:400], axis=1, keepdims=True)
    return rows, rows.astype(np.float32).reshape(400, 1, 64, 1), data.target[:400]


@pytest.mark.parametrize("c", [0.1, 1, 10])
@pytest.mark.parametrize("memory_mb", [64, 0.05])
def test_one_window_reaches_crammer_and_singers_objective(flat_digits, c, memory_mb):
    rows, dense, labels = flat_digits
    costs = item_costs(labels, c, balanced=False)
    peer = LinearSVC(C=c, multi_class="crammer_singer", fit_intercept=False, tol=1e-4)
    theirs = peer.fit(rows, labels).coef_[:, np.newaxis]
    last = states(dense, labels, ONE_WINDOW, costs, 1e-3, memory_mb=memory_mb)[-1]

    ours, optimum = (
        latent_objective(dense, labels, ONE_WINDOW, w, costs, 1) for w in (last.weights, theirs)
    )
    assert ours == pytest.approx(optimum, rel=1.1e-3)
    assert last.history[-1].dual <= optimum * (1 + 1e-6), "the dual is a true lower bound"


def test_balanced_costs_give_every_class_the_same_total():
    labels = np.array([0] * 9 + [1] * 3)
    assert item_costs(labels, 3, balanced=True).tolist() == [2] * 9 + [6] * 3


@pytest.mark.parametrize("kind", ["crop", "split", "crop-uni-split", "crop-split"])
@pytest.mark.parametrize("memory_mb", [64, 0.02])
def test_cccp_never_rises_by_more_than_the_inner_gap(kind, memory_mb):
    dense, labels, _ = planted(np.random.default_rng(1), 30)
    space = WindowSpace(grid=(4, 4), kind=kind, levels=0, growth=2)
    costs = item_costs(labels, 2, balanced=True)
    visited = states(dense, labels, space, costs, 1e-3, imputations=6, memory_mb=memory_mb)

    # The weights at which windows were imputed, or at which a space was left, are CCCP's iterates.
    iterates = []
    for before, after in pairwise(visited):
        seen = after.history[-1]
        true = latent_objective(dense, labels, space, before.weights, costs, seen.windows)
        assert seen.objective == pytest.approx(true, rel=1e-4)
        assert seen.dual <= seen.primal * (1 + 1e-6)
        if after.done or after.imputations_left != before.imputations_left:
            iterates.append((seen.windows, true, seen.primal - seen.dual))
    steps = [(a[1], b[1], b[2]) for a, b in pairwise(iterates) if a[0] == b[0]]
    assert len(steps) >= len(space.tables.stage_ends) - 1
    for former, objective, gap in steps:
        assert objective <= former + gap + 1e-4
    assert visited[-1].history[-1].gap <= 1e-3


def test_the_weights_are_what_the_multipliers_say():
    dense, labels, _ = planted(np.random.default_rng(2), 30)
    space = WindowSpace(grid=(4, 4), kind="crop", levels=2, growth=2)
    costs = item_costs(labels, 2, balanced=True)
    last = states(dense, labels, space, costs, 0.01)[-1]
    solver = Solver(examples_of(dense, labels, space), space, Train(), seed=0)
    rebuilt = solver.warm_start(last.imputed, last.constraints, costs)
    assert np.allclose(rebuilt.weights, last.weights, atol=1e-4)
    assert (np.bincount(last.constraints["item"], last.constraints["alpha"]) <= 2 + 1e-9).all()


@pytest.mark.parametrize("classes", [3, 20])
@pytest.mark.parametrize("lanes", [1, 16])
def test_either_layout_solves_the_problem_and_sums_the_constraints(classes, lanes, monkeypatch):
    random = np.random.default_rng(5)
    dense = (random.random((60, 16, 30, 1)) * (random.random((60, 16, 30, 1)) < 0.2)).astype("f4")
    space, labels = WindowSpace(grid=(4, 4), kind="crop", levels=2), np.arange(60) % classes
    monkeypatch.setattr(dual, "_LANE_BYTES_PER_CONSTRAINT", 2**40 * (lanes == 16))
    last = states(dense, labels, space, np.ones(60), 0.01)[-1]
    assert dual.for_passes(last.weights, width=1, rivals=1).lanes == lanes
    assert 0 <= last.history[-1].gap <= 0.01

    monkeypatch.setattr(dual, "_LANE_BYTES_PER_CONSTRAINT", 2**40 * (lanes == 1))
    solver = Solver(examples_of(dense, labels, space), space, Train(), seed=0)
    rebuilt = solver.warm_start(last.imputed, last.constraints, np.ones(60))
    expected = np.zeros(last.weights.shape)
    features = [window_features(cells, space) for cells in dense]
    for item, label, window, alpha in last.constraints:
        expected[labels[item]] += alpha * features[item][last.imputed[item]]
        expected[label] -= alpha * features[item][window]
    assert np.allclose(last.weights, expected, atol=1e-4)
    assert np.allclose(rebuilt.weights, expected, atol=1e-4)


def test_gram_matrices_hold_the_products_of_each_items_constraints():
    random = np.random.default_rng(6)
    sums = random.normal(size=(5, 1, 12, 1)) * (random.random((5, 1, 12, 1)) < 0.5)
    classes, offsets = np.array([2, 2, 0, 0, 1, 1, 0], np.int32), np.array([0, 5, 7])
    rows, scales = random.integers(5, size=(7, 2)), random.random((7, 2)).astype("f4")
    block = dual.Block(offsets, classes, np.zeros(7), rows, scales, as_codes(sums.astype("f4")))
    features = np.zeros((7, 3, 2, 12))
    features[np.arange(7), classes] = sums[rows, 0, :, 0] * scales[..., np.newaxis]
    own = np.split(features.reshape(7, -1), offsets[1:-1])
    grams, starts = dual._gram_matrices(block)
    assert starts.tolist() == [0, 25, 29]
    assert np.allclose(grams, np.concatenate([(each @ each.T).ravel() for each in own]), atol=1e-5)


def test_fetching_ahead_changes_nothing():
    dense, labels, _ = planted(np.random.default_rng(4), 40)
    space, costs = WindowSpace(grid=(4, 4), kind="crop", growth=2), np.ones(40)

    def eagerly(groups):
        """The next group is always made before this one is used."""
        return (group for group, _ in pairwise(chain(groups, [None])))

    examples = examples_of(dense, labels, space)._replace(ahead=eagerly)
    state = LatentLearner(examples, space, Train(memory_mb=0.04, gap=0.02), seed=0).fit(costs)
    expected = states(dense, labels, space, costs, 0.02, memory_mb=0.04)[-1]
    assert np.array_equal(state.weights, expected.weights)


def test_crops_find_a_planted_object():
    random = np.random.default_rng(3)
    dense, labels, corners = planted(random, 150, grid=(6, 6))
    space = WindowSpace(grid=(6, 6), kind="crop", levels=0, growth=2)
    weights = states(dense[:90], labels[:90], space, np.full(90, 3.0), 0.02)[-1].weights
    scores, boxes, _ = LinearClassifier(space, weights).decide(as_codes(dense[90:]))
    assert (scores.argmax(axis=1) == labels[90:]).mean() >= 0.95
    off_centre = np.abs(boxes.mean(axis=2) * 6 - (corners[90:] + 1)).max(axis=1)
    assert (off_centre < 0.5).mean() >= 0.9


@pytest.mark.parametrize("memory_mb", [64, 0.02])
def test_resuming_from_any_round_ends_in_the_same_bits(memory_mb):
    dense, labels, _ = planted(np.random.default_rng(4), 24)
    problem = dense, labels, WindowSpace(grid=(4, 4), kind="crop", growth=2), np.ones(24), 0.02
    visited = states(*problem, memory_mb=memory_mb)
    for state in visited[1:]:
        stored = State.from_arrays(state.to_arrays())
        resumed = states(*problem, start=lambda _, s=stored: s, memory_mb=memory_mb)[-1]
        assert np.array_equal(resumed.weights, visited[-1].weights)
        assert resumed.history == visited[-1].history


def test_an_item_of_no_cost_has_no_say(flat_digits):
    _, dense, labels = flat_digits
    costs = 1.0 * (np.arange(400) < 300)
    held_out = states(dense, labels, ONE_WINDOW, costs, 1e-4)[-1]
    absent = states(dense[:300], labels[:300], ONE_WINDOW, costs[:300], 1e-4)[-1]
    assert held_out.constraints["item"].max() < 300
    assert held_out.history[-1].primal == pytest.approx(absent.history[-1].primal, rel=2e-4)


def test_items_without_features_leave_the_weights_at_zero():
    last = states(
        np.zeros((6, 1, 4, 1), np.float32), np.arange(6) % 2, ONE_WINDOW, np.ones(6), 0.01
    )
    assert not last[-1].weights.any()
    assert last[-1].history[-1].gap <= 0.01
