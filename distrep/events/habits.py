"""What a search of untrimmed video must know about events, as the training items show it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np

STEP = 0.16  # Seconds. Motion is followed, and events start and end, at this resolution.

_SHORTEST_WINDOW, _LONGEST_WINDOW = 0.64, 8.0
_SMALLEST_ACTOR = 24.0
# Often only a limb moves, and its box should still be about the size of its owner.
_SHARE_OF_ACTOR = np.array([0.5, 0.75])

Size = tuple[float, float]


class Frame(NamedTuple):
    """An item's size at one moment, and whether it is a whole picture, a region or a track."""

    width: float
    height: float
    kind: Literal["whole", "region", "track"]


class Footprint(NamedTuple):
    """One item's motion: its seconds, its usual size at one moment, and its descriptors a step."""

    duration: float
    width: float
    height: float
    density: float


class ClassHabits(msgspec.Struct, frozen=True):
    """
    Attributes
    ----------
    duration, density : low values among the class's items, in seconds and descriptors a step
    score : how far the class usually stands above the mean of all, on its own items
    box, region : the least width and height of an event at each moment, and over all of it
    """

    duration: float
    density: float
    score: float
    box: Size
    region: Size


class Habits(msgspec.Struct, frozen=True):
    """
    Attributes
    ----------
    windows : the durations at which events are looked for, in seconds
    actor : the longer side of a moving thing, in pixels
    frame : the usual width and height of an item
    classes : in the order of the model's
    """

    windows: tuple[float, ...]
    actor: float
    frame: Size
    classes: tuple[ClassHabits, ...]


def steps_of(times: np.ndarray) -> np.ndarray:
    # A quarter of a tick, so that a tick on a step's edge is inside it even in float32.
    return np.floor((times.astype(np.float64) + 0.01) / STEP).astype(np.int64)


def footprint(positions: np.ndarray) -> Footprint:
    """`positions` is one item's x, y and time, in order of time, and not empty."""
    steps, starts = np.unique(steps_of(positions[:, 2]), return_index=True)
    places = positions[:, :2]
    sizes = np.maximum.reduceat(places, starts) - np.minimum.reduceat(places, starts)
    width, height = np.quantile(sizes, 0.75, axis=0).tolist()
    count = int(steps[-1] - steps[0]) + 1
    return Footprint(count * STEP, width, height, len(positions) / count)


def fit_habits(
    footprints: Sequence[Footprint],
    frames: Sequence[Frame],
    labels: np.ndarray,
    scores: Sequence[float],
    background: int | None,
) -> Habits:
    """Summarise training items. `scores` has an entry for each class, the rest for each item."""
    durations, widths, heights, densities = np.array(footprints).T
    events = labels != background
    actor = max(np.quantile(np.maximum(widths, heights)[events], 0.75).item(), _SMALLEST_ACTOR)
    sizes, kinds = np.array([each[:2] for each in frames]), np.array([[e.kind] for e in frames])
    boxes = np.where(kinds == "track", sizes, np.minimum(actor * _SHARE_OF_ACTOR, sizes))
    regions = np.where(kinds == "region", sizes, 0)
    classes = tuple(
        ClassHabits(
            np.quantile(durations[labels == label], 0.1).item(),
            np.quantile(densities[labels == label], 0.1).item(),
            score,
            _usual(boxes[labels == label]),
            _usual(regions[labels == label]),
        )
        for label, score in enumerate(scores)
    )
    return Habits(_windows(durations[events]), actor, _usual(sizes[events]), classes)


def _usual(sizes: np.ndarray) -> Size:
    width, height = np.median(sizes, axis=0).tolist()
    return width, height


def _windows(durations: np.ndarray) -> tuple[float, ...]:
    """From short to long, about twice apart. Longer events are runs of the longest window."""
    short, long = np.quantile(durations, [0.1, 0.9]).clip(_SHORTEST_WINDOW, _LONGEST_WINDOW)
    count = 1 + round(np.log2(long / short))
    return tuple(np.geomspace(short, long, count).round(2).tolist())
