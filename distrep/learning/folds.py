"""Dealing items into sides, such as folds, class by class and without dividing a unit."""

import numpy as np

from distrep.jit import kernel

UNDEALT = -1


def deal(
    units: np.ndarray, labels: np.ndarray, shares: list[float], sides: np.ndarray | None = None
) -> np.ndarray:
    """Give each item a side, so that every class comes near to these `shares`.

    Units are dealt in the order of their numbers, each to the side that is furthest short in its
    classes. One that holds most of a class comes first, and so goes to the largest share. Items
    that already have one of `sides` keep it.
    """
    sides = np.full(len(units), UNDEALT) if sides is None else sides.astype(np.int64)
    totals = np.bincount(labels)
    pairs, counts = np.unique(units * np.int64(len(totals)) + labels, return_counts=True)
    dominant = pairs[(counts > 1) & (2 * counts > totals[pairs % len(totals)])] // len(totals)
    waiting = np.flatnonzero(sides == UNDEALT)
    waiting = waiting[np.lexsort((units[waiting], ~np.isin(units[waiting], dominant)))]
    ends = np.flatnonzero(np.diff(units[waiting], append=-1)) + 1

    held = np.array(
        [np.bincount(labels[sides == side], minlength=len(totals)) for side in range(len(shares))]
    )
    dealt = _in_turn(labels[waiting].astype(np.int64), ends, np.array(shares, float), held, totals)
    sides[waiting] = np.repeat(dealt, np.diff(ends, prepend=0))
    return sides


@kernel
def _in_turn(
    labels: np.ndarray, ends: np.ndarray, shares: np.ndarray, held: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    """Each unit's side. `held` is how many items each side has of each class."""
    dealt = np.empty(len(ends), np.int64)
    sizes = held.sum(axis=1)
    start = 0
    for unit, end in enumerate(ends):
        lowest = (np.inf, 0.0, 0.0)
        for side, share in enumerate(shares):
            fullness = 0.0
            for item in range(start, end):
                fullness += held[side, labels[item]] / totals[labels[item]]
            # Between equals, the larger share and then the emptier side comes first.
            rank = (np.rint(fullness / share * 1e9), -share, float(sizes[side]))
            if side == 0 or rank < lowest:
                lowest, dealt[unit] = rank, side
        for item in range(start, end):
            held[dealt[unit], labels[item]] += 1
        sizes[dealt[unit]] += end - start
        start = end
    return dealt
