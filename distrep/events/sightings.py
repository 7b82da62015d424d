"""From tubes to events.

Windows of the durations seen in training slide along a tube, and the model scores each as it would
an item. A step's scores are the mean of the windows over it. The best path through them, with a
price on each change of class, cuts the tube into sightings.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from distrep.events.habits import STEP, Habits
from distrep.events.tubes import Tube

# A change of class must gain as much as a typical training item scores in this many seconds.
_PRICE_OF_CHANGE = 0.15
# Shares of a class's low values in training, below which a sighting is a passing flicker.
_BRIEF, _SPARSE = 0.5, 0.1
_FAINT = 0.2  # A tube's ends are trimmed while they are this much sparser than the rest.
_MARGIN = 4.0  # Pixels from a descriptor's centre to the edge of what moved.
_TOUCHING = 0.3  # Sightings of a class are one event if they share this much of the smaller box.

# From the numbers of a window's descriptors, and the tube's centre at each, to class scores.
Scorer = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Sighting(NamedTuple):
    """One class at a run of steps from `first`, with a row for each step.

    Attributes
    ----------
    edges : left, top, right and bottom
    counts : the number of descriptors
    scores : 1 is the usual score of the class's training items
    """

    label: int
    first: int
    edges: np.ndarray
    counts: np.ndarray
    scores: np.ndarray

    @property
    def stop(self) -> int:
        return self.first + len(self.counts)

    @property
    def score(self) -> float:
        return float(np.average(self.scores, weights=self.counts + 1))

    def during(self, first: int, stop: int) -> "Sighting":
        part = slice(max(first - self.first, 0), max(stop - self.first, 0))
        return Sighting(self.label, self.first + part.start, *(each[part] for each in self[2:]))


def sightings(tube: Tube, score: Scorer, habits: Habits) -> Iterator[Sighting]:
    """The tube from end to end, less its faint ends. `is_event` says which parts matter."""
    counts = tube.counts
    least = min(each.density for each in habits.classes) * _SPARSE
    briefest = min(each.duration for each in habits.classes) * _BRIEF
    edges = uniform_filter1d(tube.edges, 3, axis=0, mode="nearest")
    edges += _MARGIN * np.array([-1, -1, 1, 1])
    centres = (edges[:, :2] + edges[:, 2:]) / 2

    steady = median_filter(counts, 3, mode="nearest")  # A lone burst is no start or end.
    dense = np.flatnonzero(steady >= _FAINT * np.average(steady, weights=counts))
    first, stop = dense[0], dense[-1] + 1
    if (stop - first) * STEP < min(briefest, habits.windows[0]):
        return
    totals, weights = np.zeros((len(counts), len(habits.classes))), np.zeros(len(counts))
    for window in _windows(first, stop, habits.windows):
        if counts[window].mean() >= least:
            places = np.repeat(centres[window], counts[window], axis=0)
            scores = score(np.concatenate(tube.rows[window]), places)
            totals[window] += scores - scores.mean()
            weights[window] += 1
    usual = np.array([each.score for each in habits.classes])
    scores = totals / np.maximum(weights, 1)[:, np.newaxis]
    path = best_path(scores[first:stop] / usual.mean(), _PRICE_OF_CHANGE / STEP)
    cuts = np.flatnonzero(np.diff(path, prepend=-1, append=-1))
    for start, end in zip(cuts[:-1].tolist(), cuts[1:].tolist(), strict=True):
        label = int(path[start])
        whole = Sighting(label, tube.first, edges, counts, scores[:, label] / usual[label])
        yield whole.during(tube.first + first + start, tube.first + first + end)


def best_path(scores: np.ndarray, price: float) -> np.ndarray:
    """A class for each row, with the highest sum of scores less `price` a change (Viterbi)."""
    totals = scores.copy()
    for step in range(1, len(totals)):
        totals[step] += np.maximum(totals[step - 1], totals[step - 1].max() - price)
    path = totals.argmax(axis=1)
    for step in reversed(range(len(totals) - 1)):
        if totals[step, path[step + 1]] >= totals[step].max() - price:
            path[step] = path[step + 1]
    return path


def merged(found: Iterable[Sighting]) -> Iterator[Sighting]:
    """Join the sightings of a class that overlap or abut. They must come in order of start."""
    current: list[Sighting] = []
    for sighting in found:
        yield from (each for each in current if each.stop < sighting.first)
        current = [each for each in current if each.stop >= sighting.first]
        while (at := _first_touching(current, sighting)) is not None:
            sighting = _union(current.pop(at), sighting)
        current.append(sighting)
    yield from current


def is_event(sighting: Sighting, habits: Habits, min_score: float) -> bool:
    """Whether it is long, dense and sure enough, going by its class's training items."""
    usual = habits.classes[sighting.label]
    return (
        len(sighting.counts) * STEP >= _BRIEF * min(usual.duration, habits.windows[-1])
        and sighting.counts.mean() >= _SPARSE * usual.density
        and sighting.score >= min_score
    )


def _windows(first: int, stop: int, durations: Iterable[float]) -> Iterator[slice]:
    """Windows that overlap by half or more, and reach both ends."""
    for length in sorted({min(round(duration / STEP), stop - first) for duration in durations}):
        count = 1 + -(-2 * (stop - first - length) // length)
        for start in np.linspace(first, stop - length, count).round().astype(int).tolist():
            yield slice(start, start + length)


def _first_touching(others: list[Sighting], one: Sighting) -> int | None:
    return next((at for at, other in enumerate(others) if _touch(one, other)), None)


def _touch(one: Sighting, other: Sighting) -> bool:
    """Two actors who only cross stay two events, as their boxes are mostly apart."""
    first, stop = max(one.first, other.first), min(one.stop, other.stop)
    if one.label != other.label or first > stop:
        return False
    steps = np.arange(first, max(stop, first + 1))
    a, b = (each.edges.take(steps - each.first, axis=0, mode="clip") for each in (one, other))
    shared = (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).clip(0).prod(axis=1)
    smaller = np.minimum(*((each[:, 2:] - each[:, :2]).prod(axis=1) for each in (a, b)))
    return (shared / smaller).mean() >= _TOUCHING


def _union(*parts: Sighting) -> Sighting:
    first = min(part.first for part in parts)
    length = max(part.stop for part in parts) - first
    edges = np.tile([np.inf, np.inf, -np.inf, -np.inf], (length, 1))
    counts, totals, weights = np.zeros((3, length))
    for part in parts:
        own = slice(part.first - first, part.stop - first)
        edges[own, :2] = np.minimum(edges[own, :2], part.edges[:, :2])
        edges[own, 2:] = np.maximum(edges[own, 2:], part.edges[:, 2:])
        counts[own] += part.counts
        totals[own] += part.scores * (part.counts + 1)
        weights[own] += part.counts + 1
    return Sighting(parts[0].label, first, edges, counts, totals / weights)
