"""What the two classifiers share: their checks, and the way from scores to answers."""

import math
from abc import ABC, abstractmethod
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from distrep.errors import InputError
from distrep.estimators.grid_codes import GridCodes
from distrep.learning.selection import Learner, select
from distrep.ragged import offsets_of
from distrep.settings import Train

SHARED_KEYS = {
    "C": "train.c",
    "balanced": "train.balanced",
    "calibrate": "train.calibrate",
    "levels": "train.levels",
}
_CHECKS: dict[str, Any] = {"accept_sparse": "csr", "dtype": np.float32}


class CodeClassifier(ClassifierMixin, BaseEstimator, ABC):
    """A classifier of rows that may hold the cells of a grid side by side."""

    # A binary margin is this share of the difference between the two classes' scores.
    _MARGIN: ClassVar[float] = 1.0

    grid: int | tuple[int, ...] | None
    calibrate: bool

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores of shape (items, classes), or for two classes the second's margin: (items,)."""
        scores = self._scores(self._checked(X))
        return self._MARGIN * (scores[:, 1] - scores[:, 0]) if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Each item's label. Ties go to the first of `classes_`."""
        best = self._scores(self._checked(X)).argmax(axis=1)
        return self.classes_[best]

    @available_if(lambda self: self.calibrate)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (items, classes), with `calibrate=True`.

        Unlike `predict`, they allow for how common each class was in training.
        """
        scores = self._scores(self._checked(X))
        if self._calibration is None:
            raise InputError("no items were held out to calibrate on: fit again with more of them")
        return self._calibration.probabilities(scores)

    @abstractmethod
    def _scores(self, rows: sparse.csr_array) -> np.ndarray:
        """Of shape (items, classes)."""

    def _training_set(self, X: Any, y: ArrayLike) -> tuple[sparse.csr_array, np.ndarray]:
        """The rows, and the labels as indices into `classes_`. Also settles `grid_`."""
        rows, targets = validate_data(self, X, y, **_CHECKS)
        check_classification_targets(targets)
        self.classes_, labels = np.unique(targets, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("training needs two classes or more, and there is only one class")
        self.grid_ = _grid_of(X) if self.grid is None else _as_grid(self.grid)
        self._refuse_other_grid(X)
        if rows.shape[1] % math.prod(self.grid_ or ()):
            raise InputError(f"{rows.shape[1]} columns cannot be divided among {self.grid_} cells")
        return _canonical(rows), labels

    def _costs(
        self, learner: Learner, labels: np.ndarray, groups: ArrayLike | None, settings: Train
    ) -> np.ndarray:
        """Choose C and calibrate, as far as `settings` ask. Returns each item's cost."""
        check_consistent_length(labels, groups)
        units = np.arange(len(labels))
        if groups is not None:
            units = np.unique(groups, return_inverse=True)[1]
        self.C_, self._calibration, costs = select(learner, labels, units, settings)
        return costs

    def _checked(self, X: Any) -> sparse.csr_array:
        check_is_fitted(self)
        if self.grid_:
            self._refuse_other_grid(X)
        return _canonical(validate_data(self, X, reset=False, **_CHECKS))

    def _refuse_other_grid(self, X: Any) -> None:
        if (theirs := _grid_of(X)) not in (None, self.grid_):
            raise InputError(f"the codes have a grid of {theirs}, but the classifier {self.grid_}")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _grid_of(X: Any) -> tuple[int, ...] | None:
    return X.grid if isinstance(X, GridCodes) else None


def _as_grid(grid: Any) -> tuple[int, ...]:
    sides = tuple(grid) if np.ndim(grid) else (grid, grid)
    if len(sides) not in (2, 3) or not all(isinstance(s, Integral) and int(s) > 0 for s in sides):
        raise InputError(f"grid must be a number of cells, (x, y) or (x, y, time), not {grid!r}")
    return tuple(map(int, sides))


def _canonical(rows: Any) -> sparse.csr_array:
    """With sorted indices and no repeats. The caller's matrix is never changed."""
    if isinstance(rows, np.ndarray):  # SciPy would take several times as long.
        filled, columns = rows != 0, np.arange(rows.shape[1], dtype=np.int32)
        offsets = offsets_of(filled.sum(axis=1)).astype(sparse.get_index_dtype(maxval=rows.size))
        entries = (each.compress(filled.ravel()) for each in (rows, np.tile(columns, len(rows))))
        return sparse.csr_array((*entries, offsets), rows.shape)
    rows = sparse.csr_array(rows)
    rows.check_format()  # Kernels index with its columns, unchecked.
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows
