"""Dealing items into sides, such as folds, class by class and without dividing a unit."""

import numpy as np

UNDEALT = -1


def deal(
    units: np.ndarray, labels: np.ndarray, shares: list[float], sides: np.ndarray | None = None
) -> np.ndarray:
    """Give each item a side, so that every class comes near to these `shares`.

    Units are dealt in the order of their numbers, each to the side that is furthest short in its
    classes. Items that already have one of `sides` keep it, and so must their whole unit.
    """
    sides = np.full(len(units), UNDEALT) if sides is None else sides.copy()
    totals = np.bincount(labels).tolist()
    filled = [[0.0] * len(totals) for _ in shares]
    sizes = [0.0] * len(shares)

    def place(side: int, classes: list[int]) -> None:
        sizes[side] += len(classes) / shares[side]
        for label in classes:
            filled[side][label] += 1 / shares[side] / totals[label]

    for side in range(len(shares)):
        place(side, labels[sides == side].tolist())
    waiting = np.flatnonzero(sides == UNDEALT)
    waiting = waiting[np.argsort(units[waiting], kind="stable")]
    ends = np.flatnonzero(np.diff(units[waiting], append=-1)) + 1
    waiting_labels = labels[waiting].tolist()
    dealt: list[int] = []
    for end in ends.tolist():
        classes = waiting_labels[len(dealt) : end]
        fullness = [round(sum(map(row.__getitem__, classes)), 9) for row in filled]
        # Between equals, the larger share and then the emptier side comes first.
        side = min(range(len(shares)), key=lambda s: (fullness[s], -shares[s], sizes[s]))
        place(side, classes)
        dealt += [side] * len(classes)
    sides[waiting] = dealt
    return sides
