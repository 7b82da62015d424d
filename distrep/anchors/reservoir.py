"""A uniform sample of distinct descriptors, which merges in any order (a bottom-k sketch).

Each descriptor's bytes are hashed with a salt, and the reservoir keeps the smallest hashes. Copies
of a descriptor share one hash, so they get one chance between them. A hash that is among the
smallest overall is among the smallest of every part that it occurs in, so the counts are exact too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xxhash

from distrep.jit import inlined, kernel


class Reservoir(NamedTuple):
    """At most `size` distinct descriptors in random order, and how often each was seen."""

    size: int
    hashes: np.ndarray
    descriptors: np.ndarray
    copies: np.ndarray

    @staticmethod
    def of(descriptors: np.ndarray, size: int, salt: str) -> "Reservoir":
        """Sample from rows. Samples with different salts are independent."""
        hashes = _hashes(_as_words(descriptors), np.uint64(xxhash.xxh3_64_intdigest(salt.encode())))
        return _smallest(size, hashes, descriptors, np.ones(len(hashes), np.int64))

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
    return Reservoir(size, distinct, descriptors[rows[firsts]], totals)


def _as_words(descriptors: np.ndarray) -> np.ndarray:
    if descriptors.dtype.kind == "f":
        descriptors = descriptors + 0  # Minus zero is zero.
    raw = np.ascontiguousarray(descriptors).view(np.uint8)
    if spare := -raw.shape[1] % 8:
        raw = np.pad(raw, ((0, 0), (0, spare)))
    return raw.view(np.uint64)


@kernel
def _hashes(words: np.ndarray, salt: np.uint64) -> np.ndarray:
    """Each word is mixed with a key of its own and summed, so that the words go side by side."""
    keys = np.empty(words.shape[1], np.uint64)
    for column in range(len(keys)):
        keys[column] = _mix(salt + np.uint64(column))
    hashes = np.empty(len(words), np.uint64)
    for row in range(len(words)):
        total = salt
        for column in range(len(keys)):
            total += _mix(words[row, column] ^ keys[column])
        hashes[row] = _mix(total)
    return hashes


@inlined
def _mix(word: np.uint64) -> np.uint64:
    """SplitMix64's finaliser."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))
