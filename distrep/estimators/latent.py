"""`LatentWindowClassifier`: the second paper's classifier."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from distrep.encoding.codes import Codes
from distrep.errors import InputError
from distrep.estimators.classifier import SHARED_KEYS, CodeClassifier
from distrep.estimators.grid_codes import GridCodes
from distrep.estimators.parameters import recipe_of
from distrep.learning.learners import LatentLearner
from distrep.learning.linear import LinearClassifier
from distrep.learning.search import Searcher
from distrep.learning.solver import Examples
from distrep.learning.windows import WindowSpace
from distrep.settings import Train

_TRAIN = Train()
_KEYS = SHARED_KEYS | {
    "random_state": "seed",
    **{
        name: f"train.{name}"
        for name in (
            *("windows", "min_side", "growth", "norm"),
            *("imputations", "gap", "max_rounds", "memory_mb"),
        )
    },
}


class LatentWindowClassifier(CodeClassifier):
    """A multiclass linear SVM that learns, from labels alone, which window of an item to look at.

    `X` is codes from `AnchorEncoder`, or any dense or sparse matrix of shape (items, features). A
    plain matrix has one cell and so one window, which makes this Crammer and Singer's SVM without
    an intercept.

    Parameters
    ----------
    C : float, or sequence of float
        Several values are cross-validated.
    balanced : bool
        Give every class the same total cost.
    calibrate : bool
        Hold items out, to offer `predict_proba`.
    windows : "crop", "split", "crop-uni-split", "crop-split", "pyramid" or "none"
    levels : int, optional
        Of the fixed pyramid that goes with every window. By default, the `latent` recipe's.
    min_side : int
        The shortest side of a crop, in cells.
    growth, imputations : int
        The steps in which the windows' space grows, and how often they are chosen anew in each.
    norm : "auto", "l2", "l1" or None
        What each region's sum is divided by. None is only for a single window. "auto" is "l2" for
        codes, and for histograms that sum to 1. Other rows are left as they are, because their
        lengths may tell the classes apart.
    gap, max_rounds
        Stop at this relative duality gap, or after so many searches of the training items.
    memory_mb : float
        For the solver's working set.
    grid : int or tuple of int, optional
        The cells that lie side by side in a row, if `X` does not say.
    random_state : int or RandomState

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    coef_ : ndarray of shape (classes, regions x features of a cell)
    n_iter_ : int, the rounds that training took
    gap_ : float, the relative duality gap that it reached
    C_ : float
    grid_ : tuple of int, or None for a plain matrix

    References
    ----------
    H. Bilen, V. P. Namboodiri and L. J. Van Gool, "Object and action classification with latent
    variables", BMVC 2011.

    Examples
    --------
    Rows of four cells, each of which counts three words. The first two words tell the classes
    apart, wherever they are.

    >>> cat, dog, wall = [5, 0, 0], [0, 5, 0], [0, 0, 5]
    >>> rows = [cat + wall * 3, wall * 3 + dog, wall + cat + wall * 2, dog + wall * 3]
    >>> svm = LatentWindowClassifier(grid=(4, 1), min_side=1, levels=0)
    >>> svm = svm.fit(rows, ["cat", "dog", "cat", "dog"])
    >>> unseen = [wall * 2 + dog + wall]
    >>> svm.predict(unseen).tolist()
    ['dog']
    >>> x, y, width, height = svm.predict_boxes(unseen)[0]
    >>> bool(0.5 < x + width / 2 < 0.75)
    True
    """

    def __init__(
        self,
        *,
        C: float | Sequence[float] = _TRAIN.c,
        balanced: bool = _TRAIN.balanced,
        calibrate: bool = False,
        windows: str = _TRAIN.windows,
        levels: int | None = None,
        min_side: int = _TRAIN.min_side,
        growth: int = _TRAIN.growth,
        imputations: int = _TRAIN.imputations,
        norm: str | None = "auto",
        gap: float = _TRAIN.gap,
        max_rounds: int = _TRAIN.max_rounds,
        memory_mb: float = _TRAIN.memory_mb,
        grid: int | tuple[int, ...] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.C = C
        self.balanced = balanced
        self.calibrate = calibrate
        self.windows = windows
        self.levels = levels
        self.min_side = min_side
        self.growth = growth
        self.imputations = imputations
        self.norm = norm
        self.gap = gap
        self.max_rounds = max_rounds
        self.memory_mb = memory_mb
        self.grid = grid
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train. Items of one group are held out together when C is chosen or calibrated."""
        rows, labels = self._training_set(X, y)
        norm = self.norm
        if norm == "auto":
            norm = _TRAIN.norm if self.grid_ or _are_histograms(rows) else None
        recipe = recipe_of(self, "latent", _KEYS, len(self.grid_ or ()), norm=norm)
        self._space = space = WindowSpace.of(recipe.train, self.grid_ or (1, 1))
        self._normalised = norm is not None
        if not self._normalised and space.kind != "pyramid":
            raise InputError(f"{space.kind} windows need a norm, or the largest would always win")
        examples = Examples.in_memory(self._searcher(rows), labels)
        learner = LatentLearner(examples, space, recipe.train, recipe.seed)
        state = learner.fit(self._costs(learner, labels, groups, recipe.train))
        self.coef_ = state.weights.reshape(len(self.classes_), -1)
        self.n_iter_, self.gap_ = learner.rounds, state.history[-1].gap
        return self

    def predict_boxes(self, X: Any) -> np.ndarray:
        """Where the evidence for each item's predicted class lies.

        Returns
        -------
        ndarray of shape (items, 4), or (items, 6) with times
            x, y, width and height, then start and end. For codes from `AnchorEncoder` they are in
            the units of the descriptors' positions, and otherwise shares of the item.
        """
        rows = self._checked(X)
        edges = self._classifier.decide(Codes.from_scipy(rows, self._space.cells)).boxes
        if self.grid_ and isinstance(X, GridCodes) and (extents := X.extents) is not None:
            edges = extents[..., :1] + edges * np.diff(extents)
        sides = np.diff(edges[:, :2])[..., 0]
        return np.hstack([edges[:, :2, 0], sides, edges[:, 2:].reshape(len(edges), -1)])

    @property
    def _classifier(self) -> LinearClassifier:
        shape = len(self.coef_), len(self._space.tables.gains), -1
        return LinearClassifier(self._space, self.coef_.reshape(shape))

    def _scores(self, rows: sparse.csr_array) -> np.ndarray:
        scores, _ = self._searcher(rows).best_windows(self._classifier.search_weights)
        return scores.astype(np.float64)

    def _searcher(self, rows: sparse.csr_array) -> Searcher:
        searcher = Searcher(Codes.from_scipy(rows, self._space.cells), self._space)
        if not self._normalised:
            searcher.scales[:] = 1
        return searcher


def _are_histograms(rows: sparse.csr_array) -> bool:
    sums = rows.sum(axis=1)
    return rows.data.min(initial=0) >= 0 and np.allclose(sums[sums > 0], 1, atol=1e-3)
