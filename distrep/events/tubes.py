"""Following what moves: descriptors are grouped into blobs at each step, and blobs into tubes.

A blob joins the tube that was heading for it. Where several tubes head for one blob, as when two
people cross, each descriptor goes to the nearest, so that neither tube ends or swallows the other.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from distrep.events.habits import steps_of

# As shares of an actor's size: the gap that parts two blobs, and the most that one actor spans.
_GAP, _SPAN = 0.3, 1.15
_PATIENCE = 4  # Steps for which a tube outlives its motion, as an actor pauses.
_SETTLED = 4  # Steps after which a tube is an actor, and no longer perhaps a limb of one.
_MEMORY = 6  # Steps from which a tube's speed is taken.


class Tube(NamedTuple):
    """One moving thing, at each of a run of steps.

    Attributes
    ----------
    first : the first step
    rows : for each step, the numbers of its descriptors, of which there may be none
    edges : (steps, 4), left, top, right and bottom, interpolated where there are no descriptors
    """

    first: int
    rows: list[np.ndarray]
    edges: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return np.array([len(rows) for rows in self.rows])


@dataclass(eq=False)
class _Growing:
    steps: list[int] = field(default_factory=list)
    rows: list[np.ndarray] = field(default_factory=list)
    edges: list[np.ndarray] = field(default_factory=list)

    @property
    def weight(self) -> int:
        return sum(map(len, self.rows[-_MEMORY:]))

    def expected(self, step: int) -> np.ndarray:
        """Its recent boxes, carried on at its recent speed, and joined."""
        steps, edges = np.array(self.steps[-_MEMORY:]), np.array(self.edges[-_MEMORY:])
        if len(steps) >= _SETTLED:
            moved = (edges[-1] - edges[0]) / (steps[-1] - steps[0])
            # An arm moves one edge. Only what two opposite edges share is travel.
            low, high = np.minimum(moved[:2], moved[2:]), np.maximum(moved[:2], moved[2:])
            speed = np.maximum(low, 0) + np.minimum(high, 0)
            edges = edges + (step - steps)[:, np.newaxis] * np.concatenate([speed, speed])
        return _joined(edges)

    def finished(self) -> Tube:
        steps = range(self.steps[0], self.steps[-1] + 1)
        rows = dict(zip(self.steps, self.rows, strict=True))
        edges = [np.interp(steps, self.steps, edge) for edge in np.transpose(self.edges)]
        none = np.empty(0, np.intp)
        return Tube(self.steps[0], [rows.get(s, none) for s in steps], np.column_stack(edges))


def find_tubes(positions: np.ndarray, actor: float) -> list[Tube]:
    """`positions` is x, y and time, in order of time. `actor` is a moving thing's usual size."""
    steps, starts = np.unique(steps_of(positions[:, 2]), return_index=True)
    tubes: list[_Growing] = []
    live: list[_Growing] = []
    by_step = np.split(np.arange(len(positions)), starts)[1:]
    for step, rows in zip(steps.tolist(), by_step, strict=True):
        live = [tube for tube in live if step - tube.steps[-1] <= _PATIENCE]
        places = positions[rows, :2]
        owners = _owners(places, live, step, actor)
        for owner in np.unique(owners):
            if owner >= len(live):
                tubes.append(_Growing())
                live.append(tubes[-1])
            live[owner].steps.append(step)
            live[owner].rows.append(rows[owners == owner])
            live[owner].edges.append(_around(places[owners == owner]))
    return [tube.finished() for tube in tubes]


def _owners(places: np.ndarray, live: list[_Growing], step: int, actor: float) -> np.ndarray:
    """Each descriptor's tube. Numbers past the live tubes', in order, are those of new ones."""
    expected = [tube.expected(step) for tube in live]
    boxes, weights = np.reshape(expected, (-1, 4)), np.array([tube.weight for tube in live])
    settled = np.array([len(tube.steps) >= _SETTLED for tube in live], bool)
    owners, fresh = np.empty(len(places), np.intp), len(live)
    claimed: dict[int, np.ndarray] = {}
    for members in _blobs(places, _GAP * actor):
        blob = _around(places[members])
        near = np.flatnonzero(_gaps(boxes, blob) <= _GAP * actor)
        near = near[np.argsort(-weights[near], kind="stable")]
        rivals = [n for n in near if settled[n] and 4 * weights[n] >= weights[near[0]]]
        if len(rivals) > 1 and not _are_one_actor([live[n] for n in rivals], actor):
            centres = (boxes[rivals, :2] + boxes[rivals, 2:]) / 2
            distances = np.linalg.norm(places[members, np.newaxis] - centres, axis=2)
            owners[members] = np.array(rivals)[distances.argmin(axis=1)]
            continue
        # A further blob joins a tube only if one actor could span both, as two hands do.
        suitors = [*near, *(n for n in claimed if n >= len(live))]
        fitting = (n for n in suitors if n not in claimed or _fits([claimed[n], blob], actor))
        owner = next(fitting, fresh)
        fresh += owner == fresh
        owners[members], claimed[owner] = owner, _joined([claimed.get(owner, blob), blob])
    return owners


def _are_one_actor(tubes: list[_Growing], actor: float) -> bool:
    """Parts of one actor were together when the last of them appeared, and two actors were not."""
    born = max(tube.steps[0] for tube in tubes)
    return _fits([tube.edges[np.searchsorted(tube.steps[:-1], born)] for tube in tubes], actor)


def _blobs(places: np.ndarray, gap: float) -> list[np.ndarray]:
    """Groups of places, the largest first, that are linked by steps of about `gap` or less."""
    x, y = (places // (gap / 2)).astype(np.intp).T
    occupied = np.zeros((y.max() + 2, x.max() + 2), np.uint8)
    occupied[y, x] = 1
    count, blob_at = cv2.connectedComponents(cv2.dilate(occupied, np.ones((2, 2), np.uint8)))
    blob_of = blob_at[y, x]
    blobs = [np.flatnonzero(blob_of == blob) for blob in range(1, count)]
    return sorted(blobs, key=len, reverse=True)


def _around(places: np.ndarray) -> np.ndarray:
    return np.concatenate([places.min(axis=0), places.max(axis=0)])


def _joined(boxes: np.ndarray | list[np.ndarray]) -> np.ndarray:
    return _around(np.reshape(boxes, (-1, 2)))


def _fits(boxes: list[np.ndarray], actor: float) -> bool:
    left, top, right, bottom = _joined(boxes)
    return max(right - left, bottom - top) <= _SPAN * actor


def _gaps(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[:, :2] - box[2:], box[:2] - boxes[:, 2:]).max(axis=1)
