"""What the integer and the float search have in common.

Both hold anchors in lists, and compare each list with the queries that a plan sends to it. Exact
search is one list that every query visits; an inverted file has many. At this level distances
are squared, and a `limit` is the greatest squared distance that counts.
"""

from typing import NamedTuple, Protocol

import numpy as np


class Groups(NamedTuple):
    """Numbers sorted into lists: list i holds `members[offsets[i]:offsets[i + 1]]`."""

    offsets: np.ndarray
    members: np.ndarray

    @classmethod
    def single(cls, count: int) -> "Groups":
        """One list of 0 .. count - 1."""
        return cls(np.array([0, count], np.int64), np.arange(count, dtype=np.int32))


class Pairs(NamedTuple):
    """Queries and anchors that are near each other, in no particular order."""

    rows: np.ndarray
    indices: np.ndarray
    squared: np.ndarray


class Search(Protocol):
    """The k nearest anchors that each of a batch of queries has met so far."""

    def visit(self, plan: Groups) -> None:
        """Compare each list with the queries that `plan` names. No query may visit a list twice."""

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        """Indices and squared distances, (queries, k), padded with -1 and infinity."""


class Lists(Protocol):
    """Anchors laid out for search."""

    def search(self, queries: np.ndarray, k: int, limit: float) -> Search:
        """Begin a search for each query's k nearest anchors."""

    def pairs(self, queries: np.ndarray, limit: float, plan: Groups) -> Pairs:
        """All that the queries find within the limit, in the lists that they visit."""
