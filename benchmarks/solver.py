"""The structural solver beside LIBLINEAR and dlib, to the same objective, on one thread.

With one window the problem is Crammer and Singer's. LIBLINEAR gets the loosest of its tolerances
that is as near the optimum. dlib, if it is installed, gets the convex problem with all crops as
rivals and distrep's own search as its oracle, and only the time outside that oracle is counted.
"""

from functools import partial

import numpy as np
from common import cpu_seconds, grey_pictures
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from distrep import DenseSift
from distrep.encoding.codes import Codes
from distrep.encoding.encoder import fit_encoder
from distrep.learning.lanes import LaneWeights
from distrep.learning.search import Searcher
from distrep.learning.solver import Examples, Solver, State
from distrep.learning.windows import WindowSpace
from distrep.settings import Anchors, Encode, Train

try:
    import dlib
except ImportError:
    dlib = None

C, GAP = 3.0, 0.01


def scene_codes(items, anchors, grid):
    pictures, labels = grey_pictures("scene15", items)
    described = list(map(DenseSift(bin_sizes=(4,)), pictures))
    pool = np.random.default_rng(0).permutation(np.concatenate([d.values[::20] for d in described]))
    encoder = fit_encoder(
        pool[:anchors], pool, 2, Anchors(), Encode(dimensions=64, grid=grid), seed=0
    )
    sizes = (np.float32(picture.shape[::-1]) for picture in pictures)
    pairs = zip(described, sizes, strict=True)
    return Codes.join([encoder(d.values, d.positions / size).codes for d, size in pairs]), labels


def solve(codes, labels, space):
    """Every item's window stays the whole, so that the problem is convex."""
    searcher = Searcher(codes, space)

    def search(weights, window_count, imputed):
        return searcher.loss_augmented(weights, window_count, labels, imputed)

    item_bytes = codes.nbytes / len(labels)
    examples = Examples(labels, codes.dimensions, item_bytes, search, searcher.box_rows)
    solver = Solver(examples, space, Train(), seed=0)
    cold = solver.cold_start()
    state = State(
        cold.weights, cold.imputed, cold.constraints, stage=len(space.tables.stage_ends) - 1
    )
    while not state.done:
        state = solver.round(state, np.full(len(labels), C), GAP)
    return state.history[-1].primal


def crammer_singer(weights, rows, labels):
    scores = rows @ weights.T
    truth = scores[np.arange(len(labels)), labels]
    losses = np.arange(len(weights)) != labels[:, np.newaxis]
    return (weights**2).sum() / 2 + C * ((scores + losses).max(axis=1) - truth).sum()


def beside_liblinear(name, rows, labels):
    rows = normalize(sparse.csr_matrix(rows, dtype=np.float64))
    rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
    codes = Codes.from_scipy(rows)
    ours, objective = cpu_seconds(partial(solve, codes, labels, WindowSpace(grid=(1, 1))), 2)
    for tol in 0.5 ** np.arange(12):
        peer = LinearSVC(C=C, multi_class="crammer_singer", fit_intercept=False, tol=tol)
        theirs, _ = cpu_seconds(partial(peer.set_params(random_state=0).fit, rows, labels), 1)
        if crammer_singer(peer.coef_, rows, labels) <= objective:
            break
    print(f"solver, one window, {name}: {ours:.3f} s, {theirs / ours:.1f}x LIBLINEAR")


class DlibProblem:
    """dlib calls back for one item at a time, with sparse feature vectors and dense weights."""

    def __init__(self, codes, labels, space, epsilon):
        items = np.arange(len(labels))[:, np.newaxis]
        self.searchers = [Searcher(codes.take(item, space.cells), space) for item in items]
        self.labels, self.regions = labels, space.tables.regions.astype(int)
        self.shape = labels.max() + 1, 1, codes.dimensions
        self.num_samples, self.num_dimensions = len(labels), int(np.prod(self.shape))
        self.C, self.epsilon, self.oracle_seconds = C * len(labels), epsilon, 0

    def get_truth_joint_feature_vector(self, item):
        return self.timed(self.features, item, self.labels[item], 0)

    def separation_oracle(self, item, weights):
        return self.timed(self.most_violated, item, weights)

    def timed(self, method, *arguments):
        seconds, result = cpu_seconds(partial(method, *arguments), 1)
        self.oracle_seconds += seconds
        return result

    def most_violated(self, item, weights):
        if item == 0:
            self.weights = LaneWeights.of(np.float32(list(weights)).reshape(self.shape))
        own, whole = self.labels[[item]], np.zeros(1)
        found = self.searchers[item].loss_augmented(self.weights, len(self.regions), own, whole)
        label, window = found.classes[0, 0], found.windows[0, 0]
        return float(label != own[0]), self.features(item, label, window)

    def features(self, item, label, window):
        sums, scales = self.searchers[item].box_rows(np.array([0]), self.regions[window])
        columns = label * self.shape[2] + sums.anchors.astype(int)
        pairs = map(dlib.pair, columns.tolist(), (sums.values[:, 0] * scales).tolist())
        return dlib.sparse_vector(pairs)


def beside_dlib(codes, labels):
    space = WindowSpace(grid=(4, 4), kind="crop", levels=0)
    ours, objective = cpu_seconds(partial(solve, codes, labels, space), 2)
    # dlib stops when its gap in the mean risk is below epsilon: the same gap as ours.
    problem = DlibProblem(codes, labels, space, GAP * objective / C / len(labels))
    theirs = cpu_seconds(partial(dlib.solve_structural_svm_problem, problem), 1)[0]
    theirs -= problem.oracle_seconds
    print(f"solver, 36 windows, {len(labels)} scenes: {ours:.3f} s, {theirs / ours:.1f}x dlib")


def main():
    digits = load_digits()
    beside_liblinear("1,797 digits of 64 pixels", digits.data, digits.target)
    codes, labels = scene_codes(4000, 8192, grid=1)
    beside_liblinear("4,000 scenes on 8,192 anchors", codes.to_scipy(), labels)
    if dlib:
        beside_dlib(*scene_codes(300, 1024, grid=4))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
