"""What the integer and the rounded search have in common.

Both hold anchors in lists. Exact search is one list that every query visits, and an inverted file
has many. `visits` is (queries, lists), and names each query's lists with the most promising first.
At this level distances are squared, and a `limit` is the greatest squared distance that counts.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse


class Groups(NamedTuple):
    """Numbers sorted into lists: list i holds `members[offsets[i]:offsets[i + 1]]`."""

    offsets: np.ndarray
    members: np.ndarray

    @staticmethod
    def of(lists: np.ndarray, count: int) -> "Groups":
        """For each of `count` lists, the rows of `lists` that name it."""
        if count == 1:
            return Groups(np.array([0, lists.size]), np.arange(lists.size, dtype=np.int32))
        starts = np.arange(len(lists) + 1, dtype=np.int32) * lists.shape[1]
        entries = np.ones(lists.size, bool), lists.ravel(), starts
        columns = sparse.csr_array(entries, shape=(len(lists), count)).tocsc()  # a counting sort
        return Groups(columns.indptr.astype(np.int64), columns.indices.astype(np.int32, copy=False))


class Pairs(NamedTuple):
    """Queries and anchors that are near each other, in no particular order."""

    rows: np.ndarray
    indices: np.ndarray
    squared: np.ndarray
