"""Rows of unequal length, kept as flat arrays and the offsets at which each row starts."""

from collections.abc import Iterator, Sequence

import numpy as np


def offsets_of(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """Where each row starts, then where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def joined_offsets(parts: Sequence[np.ndarray]) -> np.ndarray:
    """The offsets of several ragged arrays laid end to end."""
    return offsets_of(np.concatenate([np.diff(offsets) for offsets in parts]))


def take_rows(flat: np.ndarray, offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The entries of `rows`, in that order. Each run of consecutive rows is one copy."""
    if not len(rows):
        return flat[:0].copy()
    breaks = np.flatnonzero(np.diff(rows) != 1)
    starts = offsets[rows[np.r_[0, breaks + 1]]].tolist()
    ends = offsets[rows[np.r_[breaks, -1]] + 1].tolist()
    return np.concatenate([flat[start:end] for start, end in zip(starts, ends, strict=True)])


def ranks_within(labels: np.ndarray) -> np.ndarray:
    """For each entry, how many before it have the same label."""
    order = np.argsort(labels, kind="stable")
    ranks = np.empty(len(labels), np.int64)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks


def runs(sizes: Sequence[float], most: int, most_size: float) -> Iterator[slice]:
    """Cut a list into runs that end at `most` members, or once their sizes reach `most_size`."""
    start, total = 0, 0.0
    for end, size in enumerate(sizes, 1):
        total += size
        if end - start == most or total >= most_size or end == len(sizes):
            yield slice(start, end)
            start, total = end, 0


def grouped(numbers: np.ndarray) -> tuple[list[int], list[np.ndarray]]:
    """The distinct numbers in order, and for each the places where it occurs."""
    order = np.argsort(numbers, kind="stable")
    distinct, starts = np.unique(numbers[order], return_index=True)
    return distinct.tolist(), np.split(order, starts)[1:]


def ungrouped(parts: Sequence[np.ndarray], places: Sequence[np.ndarray]) -> np.ndarray:
    """The inverse of `grouped`: each part's rows go to its places."""
    return np.concatenate(parts)[np.argsort(np.concatenate(places))]
