"""The two classifiers as `selection` sees them: fits on one set of items, under varying costs."""

from typing import Protocol

import numpy as np

from distrep.learning.intersection import fit_one_against_rest
from distrep.learning.lanes import Weights
from distrep.learning.solver import LOOSE_GAP, Examples, Solver, State
from distrep.learning.windows import WindowSpace
from distrep.settings import Train


class Checkpoints(Protocol):
    """Where the states of a job's fits, which are numbered in order, outlive the process."""

    def restore(self, fit: int) -> State | None: ...

    def offer(self, fit: int, state: State) -> None: ...


class NoCheckpoints:
    def restore(self, fit: int) -> State | None:
        return None

    def offer(self, fit: int, state: State) -> None:
        pass


class LatentLearner:
    """Later fits start where the first trial ended, so that calibration costs few rounds.

    An item that a later trial holds out has no cost there, so its multipliers start at 0.

    Attributes
    ----------
    start : the imputed windows and the constraints from which fits start, if any
    rounds : how many all fits have taken
    """

    def __init__(
        self,
        examples: Examples,
        space: WindowSpace,
        settings: Train,
        seed: int,
        checkpoints: Checkpoints | None = None,
    ) -> None:
        self._solver = Solver(examples, space, settings, seed)
        self._class_scores = examples.scores
        self._gap = settings.gap
        self._checkpoints = checkpoints or NoCheckpoints()
        self._fits = 0
        self.start: tuple[np.ndarray, np.ndarray] | None = None
        self.rounds = 0

    def trial_scores(self, costs: np.ndarray) -> np.ndarray:
        state = self._solve(costs, max(self._gap, LOOSE_GAP))
        self.start = self.start or (state.imputed, state.constraints)
        return self._class_scores(Weights(state.weights))

    def fit(self, costs: np.ndarray) -> State:
        return self._solve(costs, self._gap)

    def _first_state(self, costs: np.ndarray) -> State:
        if self.start:
            return self._solver.warm_start(*self.start, costs)
        return self._solver.cold_start()

    def _solve(self, costs: np.ndarray, gap: float) -> State:
        self._fits += 1
        state = self._checkpoints.restore(self._fits) or self._first_state(costs)
        while not state.done:
            state = self._solver.round(state, costs, gap)
            self._checkpoints.offer(self._fits, state)
        self.rounds += len(state.history)
        return state


class KernelLearner:
    def __init__(self, gram: np.ndarray, labels: np.ndarray) -> None:
        self._gram = gram
        self._labels = labels

    def trial_scores(self, costs: np.ndarray) -> np.ndarray:
        coefficients, intercepts = self.fit(costs)
        return np.einsum("is,sc->ic", self._gram, coefficients) + intercepts

    def fit(self, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return fit_one_against_rest(self._gram, self._labels, costs)
