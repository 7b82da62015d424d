"""One worker's share of a scan: the sightings in some stretches of one video."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from distrep.events.habits import STEP, Habits
from distrep.events.sightings import Sighting, sightings
from distrep.events.tubes import find_tubes
from distrep.features.stream import Points, VideoDescriptor
from distrep.pipeline.describe.clips import video_descriptor
from distrep.pipeline.describe.description import Description
from distrep.pipeline.describe.stretches import STRETCH
from distrep.pipeline.model import Model
from distrep.sources.clips import describe_ticks
from distrep.sources.video import Video, ticks

_STEPS_PER_STRETCH = round(STRETCH / STEP)


def scan_stretches(model: Model, url: str, stretches: range) -> list[list[Sighting]]:
    """Each stretch's sightings, in order of start and cut off at its ends.

    A stretch is read with half a window of context on both sides, and with nothing else, so it
    gives the same sightings whichever others share the call.
    """
    habits, descriptor = model.card.habits, video_descriptor(model.card.features)
    assert habits
    with Video(url) as video:
        found = _with_context(video, descriptor, stretches, habits.windows[-1] / 2)
        return [
            _own(_sightings(points, model, descriptor, habits), stretch)
            for stretch, points in zip(stretches, found, strict=True)
        ]


def _with_context(
    video: Video, descriptor: VideoDescriptor, stretches: range, context: float
) -> Iterator[Points]:
    rate = descriptor.rate
    spans = [(max(n * STRETCH - context, 0), (n + 1) * STRETCH + context) for n in stretches]
    coming = describe_ticks(video, descriptor, ticks(rate, spans[0][0], spans[-1][1]))
    held: list[Points] = []
    for start, end in spans:
        for part in coming:
            held += [part] if len(part.values) else []
            # The scales of a descriptor lag behind one another by less than its margin.
            if len(part.values) and part.positions[0, 2] > end + 2 * descriptor.margin:
                break
        held = [part for part in held if part.positions[-1, 2] >= start - 1]
        own = ticks(rate, start, end)
        yield descriptor.in_order(part.between(own.start / rate, own.stop / rate) for part in held)


def _sightings(
    points: Points, model: Model, descriptor: VideoDescriptor, habits: Habits
) -> Iterator[Sighting]:
    score = partial(_scores, points, model, descriptor, habits)
    for tube in find_tubes(points.positions, habits.actor):
        for sighting in sightings(tube, score, habits):
            if model.card.classes[sighting.label] != model.card.background:
                yield sighting


def _scores(
    points: Points,
    model: Model,
    descriptor: VideoDescriptor,
    habits: Habits,
    rows: np.ndarray,
    centres: np.ndarray,
) -> np.ndarray:
    """Score a window as an item whose frame, of the size seen in training, follows the tube."""
    window = points.take(rows)
    window.positions[:, :2] -= centres
    window = descriptor.join([window])
    start, end = window.positions[[0, -1], 2].tolist()
    extent = np.array([*(np.outer(habits.frame, [-0.5, 0.5])), (start, end + STEP)])
    codes = model.codes(Description(window.values, window.positions, extent))
    return model.judge.classifier.decide(codes).scores[0].astype(np.float64)


def _own(found: Iterator[Sighting], stretch: int) -> list[Sighting]:
    first = stretch * _STEPS_PER_STRETCH
    parts = (sighting.during(first, first + _STEPS_PER_STRETCH) for sighting in found)
    return sorted((part for part in parts if len(part.counts)), key=lambda part: part.first)


def stretch_count(duration: float) -> int:
    """A last sliver of under a step could hold no event."""
    return max(math.ceil((duration - STEP) / STRETCH), 1)
