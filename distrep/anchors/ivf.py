"""The inverted file: k-means sorts anchors into lists, and a query visits only the nearest lists.

A batch's queries are grouped by list, so that each list is read once and scored on the same tile
as in exact search. The effort is the number of lists visited.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np

from distrep.anchors.checks import checked_indices, checked_vectors, native
from distrep.anchors.exact import Exact
from distrep.anchors.kmeans import assign, distinct_sample, refine
from distrep.anchors.lists import Groups, Pairs
from distrep.anchors.tuning import Trial

_LISTS_PER_ROOT = 2.0  # of the number of anchors
_TRAINING_PER_LIST = 128
_ITERATIONS = 8


class InvertedFile:
    """Centres, and the number of each anchor's list."""

    def __init__(self, anchors: np.ndarray, arrays: Mapping[str, np.ndarray]) -> None:
        centres = native(checked_vectors(arrays["centres"], "centres", anchors.shape[1]))
        self._labels = checked_indices(arrays["labels"], "labels", len(centres), len(anchors))
        self.arrays = {"centres": centres, "labels": self._labels}
        self._list_count = len(centres)
        self._centres = Exact(centres)
        self._anchors = Exact(anchors, Groups.of(self._labels[:, None], len(centres)))
        self.most_effort = self._list_count // 2

    @classmethod
    def build(
        cls, anchors: np.ndarray, held_out: np.ndarray, rng: np.random.Generator
    ) -> "InvertedFile":
        """Fit the lists, but not to the `held_out` anchors, which stand for fresh queries."""
        count = round(_LISTS_PER_ROOT * math.sqrt(len(anchors)))
        rows = np.delete(np.arange(len(anchors)), held_out)
        training = native(anchors[rng.permutation(rows)[: count * _TRAINING_PER_LIST]])
        centres = refine(training, distinct_sample(training, count, rng), _ITERATIONS, rng)
        return cls(anchors, {"centres": centres, "labels": assign(anchors, centres)})

    def nearest(
        self, queries: np.ndarray, k: int, limit: float, effort: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._anchors.nearest(queries, k, limit, self._centres.nearest(queries, effort)[0])

    def pairs(self, queries: np.ndarray, limit: float, effort: int) -> Pairs:
        return self._anchors.pairs(queries, limit, self._centres.nearest(queries, effort)[0])

    def finder(self, trial: Trial) -> Callable[[int, int], np.ndarray]:
        # A true neighbour is found just if its list is visited, so tuning needs no searches.
        lists, _ = self._centres.nearest(trial.queries, self._list_count)
        ranks = np.take_along_axis(np.argsort(lists), self._labels[trial.neighbours], axis=1)
        return lambda k, effort: ranks[:, :k] < effort
