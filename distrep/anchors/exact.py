"""Exact search: a query meets every anchor of the lists that it visits."""

from functools import cached_property

import numpy as np

from distrep.anchors import integer
from distrep.anchors.lists import Groups, Pairs
from distrep.anchors.rounded import RoundedLists


class Exact:
    """By default there is one list, and every query visits it. Distances and limits are squared.

    The anchors are laid out on first use, for whichever search the queries need.
    """

    def __init__(self, anchors: np.ndarray, lists: Groups | None = None) -> None:
        self._anchors = anchors
        self._lists = lists or Groups.of(_first_list(anchors), 1)

    def nearest(
        self, queries: np.ndarray, k: int, limit: float = np.inf, visits: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Indices and squared distances, (queries, k), padded with -1 and infinity."""
        visits = _first_list(queries) if visits is None else visits
        return self._suited_to(queries, k).nearest(queries, k, limit, visits)

    def pairs(self, queries: np.ndarray, limit: float, visits: np.ndarray | None = None) -> Pairs:
        visits = _first_list(queries) if visits is None else visits
        return self._suited_to(queries).pairs(queries, limit, visits)

    def _suited_to(self, queries: np.ndarray, k: int = 0) -> integer.IntegerLists | RoundedLists:
        in_bytes = _fits_integers(self._anchors) and _fits_integers(queries)
        return self._integers if in_bytes and k <= integer.MAX_NEIGHBOURS else self._rounded

    @cached_property
    def _integers(self) -> integer.IntegerLists:
        return integer.IntegerLists(self._anchors, self._lists)

    @cached_property
    def _rounded(self) -> RoundedLists:
        return RoundedLists(self._anchors, self._lists)


def _fits_integers(vectors: np.ndarray) -> bool:
    """Whether the integer kernel can take these vectors as they are."""
    return vectors.dtype == np.uint8 and vectors.shape[1] <= integer.MAX_WIDTH


def _first_list(vectors: np.ndarray) -> np.ndarray:
    return np.zeros((len(vectors), 1), np.int32)
