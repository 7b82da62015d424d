"""Events in seconds and pixels, and how those that were found compare with the truth.

| rule   | in time                             | in space                   | events to a true one |
|--------|-------------------------------------|----------------------------|----------------------|
| virat  | they share a tenth of each          | they share a tenth of each | any number           |
| strict | they share half of their union      | and half of the smaller    | one, the surest      |

The labels must agree. Boxes are compared moment by moment, over the time that both events last.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

Rule = Literal["virat", "strict"]

_MOMENTS = 32


class Occurrence(NamedTuple):
    """`track` is rows of times, x, y, width and height. Without one, the place is unknown."""

    label: str
    start: float
    end: float
    track: np.ndarray | None = None
    score: float = 0.0

    def boxes(self, times: np.ndarray) -> np.ndarray:
        """x, y, width and height at each time. Past its ends, the track stays put."""
        assert self.track is not None
        return np.column_stack([np.interp(times, self.track[0], row) for row in self.track[1:]])


def match(
    found: Sequence[Occurrence], truth: Sequence[Occurrence], rule: Rule
) -> tuple[np.ndarray, np.ndarray]:
    """Which of one video's events are right, and which of its true events were found."""
    right, seen = np.zeros(len(found), bool), np.zeros(len(truth), bool)
    starts, ends = np.reshape([(true.start, true.end) for true in truth], (-1, 2)).T
    for number in sorted(range(len(found)), key=lambda n: -found[n].score):
        event = found[number]
        shared = np.minimum(ends, event.end) - np.maximum(starts, event.start)
        overlap = shared / (np.maximum(ends, event.end) - np.minimum(starts, event.start))
        hits = [n for n in np.flatnonzero(shared > 0).tolist() if _agree(event, truth[n], rule)]
        if rule == "strict":
            hits = sorted((n for n in hits if not seen[n]), key=lambda n: -overlap[n])[:1]
        right[number], seen[hits] = bool(hits), True
    return right, seen


def _agree(one: Occurrence, other: Occurrence, rule: Rule) -> bool:
    start, end = max(one.start, other.start), min(one.end, other.end)
    if rule == "strict":
        needed = 0.5 * (max(one.end, other.end) - min(one.start, other.start))
    else:
        needed = 0.1 * max(one.end - one.start, other.end - other.start)
    if one.label != other.label or end - start < needed:
        return False
    if one.track is None or other.track is None:
        return True
    a, b = (each.boxes(np.linspace(start, end, _MOMENTS)) for each in (one, other))
    sides = np.minimum(a[:, :2] + a[:, 2:], b[:, :2] + b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])
    shared = sides.clip(0).prod(axis=1).sum()
    smaller, larger = sorted(each[:, 2:].prod(axis=1).sum() for each in (a, b))
    return bool(shared >= 0.1 * larger and (rule == "virat" or shared >= 0.5 * smaller))
