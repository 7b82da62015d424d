"""The multiclass latent structural SVM (Yu and Joachims 2009; Bilen et al. 2011).

    minimise |w|^2 / 2 + sum_i cost_i (max_{y,h} [loss(y) + score_i(y, h)] - max_h score_i(y_i, h))

CCCP imputes each item's window in the last term, which leaves a convex problem; solves that to a
duality gap; and imputes again. The window space grows in stages, starting from the whole item.

A *round* sends the weights to `search` once. Its answer gives the exact gap, the next imputation
and new constraints. Rounds are scarce, so between them the solver makes many passes over its
working set. It knows nothing of where the searches run.
"""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from distrep.learning.borrowed import BoxRows
from distrep.learning.dual import for_passes
from distrep.learning.lanes import Weights
from distrep.learning.search import Found, Searcher
from distrep.learning.windows import WindowSpace
from distrep.learning.working_set import CONSTRAINT, Group, Groups, constraints_of, joined
from distrep.settings import Train

logger = logging.getLogger(__name__)

# The gap for problems that a later imputation or stage will replace.
LOOSE_GAP = 0.25
# A constraint this close to mattering joins the working set, which often saves a round.
_NEARLY = 0.1
# Passes end when the working set's gap is this share of the last full gap, or of the final one.
_OF_LAST_GAP = 0.1
_OF_FINAL_GAP = 0.4


class Examples(NamedTuple):
    """The training items as the solver sees them.

    Attributes
    ----------
    labels : (items,), from 0
    anchors, width : a region's features are `width` values for each anchor
    item_bytes : the mean size of an item's codes
    search : (weights, number of windows, imputed windows) -> Found
    scores : weights -> each class's best score, (items, classes)
    ahead : may make the next group ready while the solver passes over one
    """

    labels: np.ndarray
    anchors: int
    width: int
    item_bytes: float
    search: Callable[[Weights, int, np.ndarray], Found]
    scores: Callable[[Weights], np.ndarray]
    box_rows: BoxRows
    ahead: Callable[[Iterator[Group]], Iterator[Group]] = iter

    @staticmethod
    def in_memory(searcher: Searcher, labels: np.ndarray) -> "Examples":
        return Examples(
            labels,
            searcher.codes.anchor_count,
            searcher.codes.values.shape[1],
            searcher.codes.nbytes / len(labels),
            lambda weights, count, at: searcher.loss_augmented(weights, count, labels, at),
            lambda weights: searcher.best_windows(weights)[0],
            searcher.box_rows,
        )


class Round(NamedTuple):
    """What one search showed: the latent objective, and the bounds on the convex problem."""

    windows: float
    objective: float
    primal: float
    dual: float
    constraints: float

    @property
    def gap(self) -> float:
        return (self.primal - self.dual) / self.primal


@dataclass(frozen=True)
class State:
    """All that the solver needs to go on, and to end exactly as it would have.

    Attributes
    ----------
    weights : (classes, regions, dimensions)
    imputed : (items,)
    imputations_left : in this stage
    must_impute : the imputed windows were chosen from another space, or for other items
    """

    weights: np.ndarray
    imputed: np.ndarray
    constraints: np.ndarray
    history: tuple[Round, ...] = ()
    stage: int = 0
    imputations_left: int = 0
    must_impute: bool = False
    done: bool = False

    def to_arrays(self) -> dict[str, np.ndarray]:
        position = self.stage, self.imputations_left, self.must_impute, self.done
        return {
            "weights": self.weights,
            "imputed": self.imputed,
            "history": np.array(self.history, np.float64).reshape(-1, len(Round._fields)),
            "position": np.array(position),
        } | {name: self.constraints[name] for name in CONSTRAINT.names or ()}

    @staticmethod
    def from_arrays(arrays: Mapping[str, np.ndarray]) -> "State":
        constraints = constraints_of(*(arrays[name] for name in CONSTRAINT.names or ()))
        history = tuple(map(Round._make, arrays["history"].tolist()))
        stage, left, must_impute, done = arrays["position"].tolist()
        position = stage, left, bool(must_impute), bool(done)
        return State(arrays["weights"], arrays["imputed"], constraints, history, *position)


class Solver:
    """Solves problems over one set of examples. An item with no cost is held out of a problem."""

    def __init__(self, examples: Examples, space: WindowSpace, settings: Train, seed: int) -> None:
        self._examples = examples
        self._tables = space.tables
        self._settings = settings
        self._seed = seed
        budget = settings.memory_mb * 2**20
        self._groups = Groups(examples.box_rows, space.tables, examples.item_bytes, budget)

    def cold_start(self) -> State:
        labels, anchors, width = self._examples[:3]
        shape = labels.max() + 1, len(self._tables.gains), anchors * width
        imputed = np.zeros(len(labels), np.int32)
        return State(np.zeros(shape, np.float32), imputed, np.empty(0, CONSTRAINT))

    def warm_start(self, imputed: np.ndarray, constraints: np.ndarray, costs: np.ndarray) -> State:
        """Start in the last stage, from the multipliers of a like problem, cut to these costs."""
        constraints = constraints.copy()
        items = constraints["item"]
        spent = np.bincount(items, constraints["alpha"], len(costs))
        constraints["alpha"] *= np.minimum(costs[items] / spent[items], 1)
        weights = for_passes(self.cold_start().weights, self._examples.width, rivals=0)
        random = np.random.default_rng(self._seed)
        for group in self._groups_of(constraints, imputed, costs, random):
            group.add_to(weights)
        stage = len(self._tables.stage_ends) - 1
        return State(weights.by_class(), imputed, constraints, (), stage, int(stage > 0), stage > 0)

    def round(self, state: State, costs: np.ndarray, final_gap: float) -> State:
        """The next state. It is `done` once the last problem is solved to this relative gap."""
        window_count = int(self._tables.stage_ends[state.stage])
        found = self._examples.search(Weights(state.weights), window_count, state.imputed)
        now = self._measure(state, found, costs, window_count)
        state = replace(state, history=(*state.history, now))
        if len(state.history) >= self._settings.max_rounds:
            logger.warning("training stopped at train.max_rounds, with a gap of %.2g", now.gap)
            return replace(state, done=True)

        last_stage = window_count == len(self._tables.regions)
        settled = not state.imputations_left or now.primal - now.objective <= final_gap * now.primal
        wanted = final_gap if last_stage and settled else max(final_gap, LOOSE_GAP)
        solved = now.gap <= wanted
        if state.must_impute or (solved and not settled):
            state = replace(state, imputations_left=state.imputations_left - 1, must_impute=False)
            imputed = found.best_windows
        elif not solved:
            imputed = state.imputed
        elif last_stage:
            return replace(state, done=True)
        else:
            left = self._settings.imputations
            return replace(state, stage=state.stage + 1, imputations_left=left, must_impute=True)
        goal = max(_OF_LAST_GAP * (now.primal - now.dual), _OF_FINAL_GAP * wanted * now.dual)
        return self._improve(state, found, imputed, costs, goal)

    def _measure(self, state: State, found: Found, costs: np.ndarray, window_count: int) -> Round:
        flat = state.weights.ravel()
        half_norm = np.einsum("i,i", flat, flat, dtype=np.float64) / 2
        worst = found.values[:, 0].astype(np.float64)
        constraints = state.constraints
        wrong = constraints["label"] != self._examples.labels[constraints["item"]]
        return Round(
            window_count,
            objective=float(half_norm + (costs * (worst - found.best_scores)).sum()),
            primal=float(half_norm + (costs * (worst - found.imputed_scores)).sum()),
            dual=float(constraints["alpha"][wrong].sum() - half_norm),
            constraints=len(constraints),
        )

    def _improve(
        self, state: State, found: Found, imputed: np.ndarray, costs: np.ndarray, goal: float
    ) -> State:
        """Pass over the old constraints and the new, until their gap is down to `goal`."""
        constraints = self._working_set(state, found, imputed, costs)
        items = np.count_nonzero(np.bincount(constraints["item"])) or 1
        weights = for_passes(state.weights, self._examples.width, len(constraints) / items)
        random = np.random.default_rng([self._seed, len(state.history)])
        support = [constraints[:0]]
        for group in self._groups_of(constraints, imputed, costs, random):
            group.move_truths(state.imputed, weights)
            group.ascend(weights, goal / items, random)
            support.append(group.support())
        constraints = joined(support)
        return replace(state, weights=weights.by_class(), imputed=imputed, constraints=constraints)

    def _working_set(
        self, state: State, found: Found, imputed: np.ndarray, costs: np.ndarray
    ) -> np.ndarray:
        """The old constraints, the rivals that matter, and the truths that are being replaced."""
        labels = self._examples.labels
        moved = imputed != state.imputed
        truth_scores = np.where(moved, found.best_scores, found.imputed_scores)
        bar = (found.values[:, 0] + truth_scores) / 2 - _NEARLY
        differs = (labels != found.classes.T) | (imputed != found.windows.T)
        ranks, items = np.nonzero(differs & (bar < found.values.T) & (costs > 0))
        rivals = constraints_of(items, found.classes[items, ranks], found.windows[items, ranks])
        movers = np.flatnonzero(
            moved * np.bincount(state.constraints["item"], minlength=len(moved))
        )
        former = constraints_of(movers, labels[movers], state.imputed[movers])
        return joined([state.constraints, rivals, former])

    def _groups_of(
        self,
        constraints: np.ndarray,
        imputed: np.ndarray,
        costs: np.ndarray,
        random: np.random.Generator,
    ) -> Iterator[Group]:
        truths = constraints_of(np.arange(len(costs)), self._examples.labels, imputed, costs)
        return self._examples.ahead(self._groups.of(constraints, truths, random))
