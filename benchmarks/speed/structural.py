"""The structural solver beside dlib's, to the same gap, with 36 windows.

Both get the convex problem with all crops as rivals. Both have distrep's search as their oracle,
and only the time outside it is counted: calling it from dlib would be most of dlib's time.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.common import Row, cpu_seconds, skipped
from benchmarks.speed.inputs import described
from benchmarks.speed.solver import GAP, C
from distrep import AnchorEncoder
from distrep.encoding.codes import Codes
from distrep.learning.lanes import Weights
from distrep.learning.search import Searcher
from distrep.learning.solver import Examples, Solver
from distrep.learning.windows import WindowSpace
from distrep.settings import Train

try:
    import dlib
except ImportError:
    dlib = None

SPACE = WindowSpace(grid=(4, 4), kind="crop", levels=0)


class Oracle:
    """Adds up the time of the calls that it makes."""

    seconds = 0.0

    def __call__(self, function, *arguments):
        seconds, result = cpu_seconds(partial(function, *arguments))
        self.seconds += seconds
        return result


def solve(searcher, labels):
    """The solver's seconds, and its objective. Every item's window stays the whole."""
    examples, oracle = Examples.in_memory(searcher, labels), Oracle()
    timed = {name: partial(oracle, getattr(examples, name)) for name in ("search", "box_rows")}
    solver = Solver(examples._replace(**timed), SPACE, Train(), seed=0)
    state, seconds = replace(solver.cold_start(), stage=len(SPACE.tables.stage_ends) - 1), 0
    while not state.done:
        spent, state = cpu_seconds(partial(solver.round, state, np.full(len(labels), C), GAP))
        seconds += spent
    return seconds - oracle.seconds, state.history[-1].primal


class DlibProblem:
    """dlib calls back for one item at a time, with sparse feature vectors and dense weights."""

    def __init__(self, codes, labels, epsilon):
        items = np.arange(len(labels))[:, np.newaxis]
        self.searchers = [Searcher(codes.take(item, SPACE.cells), SPACE) for item in items]
        self.labels, self.regions = labels, SPACE.tables.regions.astype(int)
        self.shape = labels.max() + 1, 1, codes.dimensions
        self.num_samples, self.num_dimensions = len(labels), int(np.prod(self.shape))
        self.C, self.epsilon, self.oracle = C * len(labels), epsilon, Oracle()

    def get_truth_joint_feature_vector(self, item):
        return self.oracle(self.features, item, self.labels[item], 0)

    def separation_oracle(self, item, weights):
        return self.oracle(self.most_violated, item, weights)

    def most_violated(self, item, weights):
        if item == 0:
            self.weights = Weights(np.float32(list(weights)).reshape(self.shape))
        own, whole = self.labels[[item]], np.zeros(1)
        found = self.searchers[item].loss_augmented(self.weights, len(self.regions), own, whole)
        label, window = found.classes[0, 0], found.windows[0, 0]
        return float(label != own[0]), self.features(item, label, window)

    def features(self, item, label, window):
        sums, scales = self.searchers[item].box_rows(np.array([0]), self.regions[window])
        columns = label * self.shape[2] + sums.anchors.astype(int)
        pairs = map(dlib.pair, columns.tolist(), (sums.values[:, 0] * scales).tolist())
        return dlib.sparse_vector(pairs)


def rows(setting):
    if not dlib:
        skipped("dlib is not installed")
        return
    for size, step in (("small", 3), ("large", 7)):
        items, labels = (each[::step] for each in described(setting.folder, size))
        matrix = AnchorEncoder(n_anchors=1024, grid=4).fit_transform(items)
        codes = Codes.from_scipy(matrix, SPACE.cells)
        seconds, objective = min(solve(Searcher(codes, SPACE), labels) for _ in range(3))
        # dlib stops when its gap in the mean risk is below epsilon.
        problem = DlibProblem(codes, labels, GAP * objective / C / len(labels))
        theirs = cpu_seconds(partial(dlib.solve_structural_svm_problem, problem))[0]
        others = {"dlib": theirs - problem.oracle.seconds}
        yield Row("structural solver", f"{len(labels)} pictures", seconds, others)
