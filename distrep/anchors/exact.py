"""Exact search: every query meets every anchor, in integers if the types allow."""

from functools import cached_property

import numpy as np

from distrep.anchors import integer
from distrep.anchors.floating import FloatLists
from distrep.anchors.lists import Groups, Lists, Pairs


class ListedAnchors:
    """Anchors in lists, laid out on first use for whichever search the queries need."""

    def __init__(self, anchors: np.ndarray, lists: Groups) -> None:
        self._anchors, self._lists = anchors, lists

    def suited_to(self, queries: np.ndarray, k: int = 0) -> Lists:
        """The faster layout that can answer these queries."""
        in_integers = fits_integers(self._anchors) and fits_integers(queries)
        return self._integers if in_integers and k <= integer.MAX_NEIGHBOURS else self._floats

    @cached_property
    def _integers(self) -> Lists:
        return integer.IntegerLists(self._anchors, self._lists)

    @cached_property
    def _floats(self) -> Lists:
        return FloatLists(self._anchors, self._lists)


class Exact:
    """One list that every query visits. Distances and limits are squared."""

    def __init__(self, anchors: np.ndarray) -> None:
        self._anchors = ListedAnchors(anchors, Groups.single(len(anchors)))

    def nearest(
        self, queries: np.ndarray, k: int, limit: float = np.inf
    ) -> tuple[np.ndarray, np.ndarray]:
        search = self._anchors.suited_to(queries, k).search(queries, k, limit)
        search.visit(Groups.single(len(queries)))
        return search.result()

    def pairs(self, queries: np.ndarray, limit: float) -> Pairs:
        return self._anchors.suited_to(queries).pairs(queries, limit, Groups.single(len(queries)))


def fits_integers(vectors: np.ndarray) -> bool:
    """Whether the integer kernel can take these vectors."""
    return vectors.dtype == np.uint8 and vectors.shape[1] <= integer.MAX_WIDTH
