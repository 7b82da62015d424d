"""A uniform sample of distinct descriptors, which merges in any order (a bottom-k sketch).

Each descriptor's bytes are hashed with a salt, and the reservoir keeps the smallest hashes. Copies
of a descriptor share one hash, so they get one chance between them. A hash that is among the
smallest overall is among the smallest of every part that it occurs in, so the counts are exact too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from distrep.hashing import row_hashes


class Reservoir(NamedTuple):
    """At most `size` distinct descriptors in random order, and how often each was seen."""

    size: int
    hashes: np.ndarray
    descriptors: np.ndarray
    copies: np.ndarray

    @staticmethod
    def of(
        descriptors: np.ndarray, size: int, salt: str, copies: np.ndarray | int = 1
    ) -> "Reservoir":
        """Sample from rows, each seen so many times. Different salts give independent samples."""
        hashes = row_hashes(descriptors, salt)
        return _smallest(size, hashes, descriptors, np.full(len(hashes), copies, np.int64))

    def merge(self, other: "Reservoir") -> "Reservoir":
        """The reservoir of everything that either has seen."""
        return Reservoir.union([self, other], self.size)

    @staticmethod
    def union(reservoirs: Sequence["Reservoir"], size: int) -> "Reservoir":
        """Up to `size` of what some reservoirs with one salt hold."""
        columns = zip(*(reservoir[1:] for reservoir in reservoirs), strict=True)
        return _smallest(size, *map(np.concatenate, columns))


def _smallest(
    size: int, hashes: np.ndarray, descriptors: np.ndarray, copies: np.ndarray
) -> Reservoir:
    ordered = np.sort(hashes)
    distinct = ordered[np.diff(ordered, prepend=~ordered[:1]) != 0][:size]
    rows = np.flatnonzero(hashes <= distinct.max(initial=0))
    rows = rows[np.argsort(hashes[rows])]
    firsts = np.searchsorted(hashes[rows], distinct)
    totals = np.add.reduceat(copies[rows], firsts)
    return Reservoir(size, distinct, descriptors.take(rows[firsts], axis=0), totals)
