"""`IntersectionSVC`: the first paper's classifier."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import Tags, gen_even_slices
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_non_negative

from distrep.encoding.codes import Codes
from distrep.estimators.classifier import SHARED_KEYS, CodeClassifier
from distrep.estimators.parameters import recipe_of
from distrep.learning.intersection import (
    intersection_gram,
    kernel_scores,
    pyramid_histograms,
    refuse_too_many,
)
from distrep.learning.learners import KernelLearner
from distrep.learning.windows import WindowSpace
from distrep.pipeline.recipes import load_recipe

_TRAIN = load_recipe("likelihood").train


class IntersectionSVC(CodeClassifier):
    """The SVM with the exact kernel K(a, b) = sum(min(a, b)), one class against the rest.

    `X` is dense or sparse, of shape (items, features), and not negative. A plain matrix is used
    as it is. Codes from `AnchorEncoder` first become a spatial pyramid that sums to 1.

    Parameters
    ----------
    C : float, or sequence of float
        Several values are cross-validated.
    balanced : bool
        Give every class the same total cost.
    calibrate : bool
        Hold items out, to offer `predict_proba`.
    levels : int
        Of the pyramid. 1 is the whole item, and 2 adds its quarters.
    grid : int or tuple of int, optional
        The cells that lie side by side in a row, if `X` does not say.
    n_jobs : int, optional
        For the kernel, by joblib: threads, unless a backend is configured.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    support_ : ndarray of shape (support vectors,), their numbers among the training items
    dual_coef_ : ndarray of shape (classes, support vectors)
    intercept_ : ndarray of shape (classes,)
    C_ : float
    grid_ : tuple of int, or None for a plain matrix

    References
    ----------
    S. Lazebnik, C. Schmid and J. Ponce, "Beyond bags of features: spatial pyramid matching for
    recognizing natural scene categories", CVPR 2006.

    Examples
    --------
    >>> histograms = [[0.9, 0.1, 0], [0.8, 0.1, 0.1], [0, 0.2, 0.8], [0.1, 0, 0.9]]
    >>> svm = IntersectionSVC().fit(histograms, ["sea", "sea", "wood", "wood"])
    >>> svm.predict([[0.7, 0.3, 0], [0.2, 0.2, 0.6]]).tolist()
    ['sea', 'wood']
    """

    _MARGIN = 0.5  # Two classes are one machine and its negative.

    def __init__(
        self,
        *,
        C: float | Sequence[float] = _TRAIN.c,
        balanced: bool = _TRAIN.balanced,
        calibrate: bool = False,
        levels: int = _TRAIN.levels,
        grid: int | tuple[int, ...] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.balanced = balanced
        self.calibrate = calibrate
        self.levels = levels
        self.grid = grid
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train. Items of one group are held out together when C is chosen or calibrated."""
        rows, labels = self._training_set(X, y)
        refuse_too_many(len(labels), instead="use LatentWindowClassifier")
        settings = recipe_of(self, "likelihood", SHARED_KEYS, len(self.grid_ or ())).train
        self._space = WindowSpace.of(settings, self.grid_) if self.grid_ else None
        rows = self._histograms(rows)
        learner = KernelLearner(self._by_strips(intersection_gram, rows, rows.tocsc()), labels)
        coefficients, self.intercept_ = learner.fit(self._costs(learner, labels, groups, settings))
        self.support_ = np.flatnonzero(coefficients.any(axis=1))
        self.dual_coef_, self._vectors = coefficients[self.support_].T, rows[self.support_].tocsc()
        return self

    def _scores(self, rows: sparse.csr_array) -> np.ndarray:
        model = self._vectors, self.dual_coef_.T, self.intercept_
        return self._by_strips(kernel_scores, self._histograms(rows), *model)

    def _histograms(self, rows: sparse.csr_array) -> sparse.csr_array:
        check_non_negative(rows, type(self).__name__)
        if self._space is None:
            return rows
        return pyramid_histograms(Codes.from_scipy(rows, self._space.cells), self._space)

    def _by_strips(
        self, function: Callable[..., np.ndarray], rows: sparse.csr_array, *shared: Any
    ) -> np.ndarray:
        if (jobs := effective_n_jobs(self.n_jobs)) == 1:
            return function(rows, *shared)
        strips = gen_even_slices(rows.shape[0], jobs)
        tasks = (delayed(function)(rows[strip], *shared) for strip in strips)
        return np.concatenate(Parallel(self.n_jobs, prefer="threads")(tasks))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags
