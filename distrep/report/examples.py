"""Choosing the test items to show, and laying out their boxes, heat and time lines."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from distrep.pipeline.outputs import Entry
from distrep.pipeline.predictions import Prediction
from distrep.report.thumbnails import FRAMES, thumbnails

_PICTURES, _CLIPS = 15, 6
_VIDEOS, _SPANS_A_VIDEO, _LANES = 12, 200, 6


class Tested(NamedTuple):
    entry: Entry
    prediction: Prediction
    heat: np.ndarray

    @property
    def right(self) -> bool:
        return self.prediction.label == self.entry.label

    @property
    def probability(self) -> float | None:
        return self.prediction.probabilities.get(self.prediction.label or "")

    @property
    def confidence(self) -> float:
        return (self.prediction.score or 0.0) if self.probability is None else self.probability


class View(NamedTuple):
    """A picture or a frame. `box` is x, y, width and height, and `heat` is (rows, columns).

    The box is in shares of the item's extent, and heat runs from -1 to 1.
    """

    thumbnail: str | None
    box: list[float] | None
    heat: list[list[float]]


class Example(NamedTuple):
    """One item as it is drawn. For video, `window` is a start and a length, as shares."""

    tested: Tested
    aspect: float
    views: list[View]
    window: tuple[float, float] | None
    heat_in_time: list[float]


class Span(NamedTuple):
    tested: Tested
    start: float
    end: float
    lane: int


class TimeLine(NamedTuple):
    """The test items of one video. Spans that overlap lie in different lanes."""

    path: str
    end: float
    spans: list[Span]


def choose_examples(
    tests: Sequence[Tested], grid: Sequence[int], seconds: float
) -> tuple[list[Example], list[Example]]:
    """The most confident mistakes, and each class's most confident right answer."""
    answered = (test for test in tests if test.prediction.status == "ok")
    ranked = sorted(answered, key=lambda test: -test.confidence)
    most = _CLIPS if len(grid) == 3 else _PICTURES
    mistakes = _first_of_each((t for t in ranked if not t.right), lambda t: t.entry.id, most)
    placed = (test for test in ranked if test.right and test.prediction.x is not None)
    hits = _first_of_each(placed, lambda test: test.entry.label, most)
    hits.sort(key=lambda test: test.entry.label or "")

    pictures = thumbnails([test.entry for test in mistakes + hits], seconds)
    drawn = [_example(*pair, grid) for pair in zip(mistakes + hits, pictures, strict=True)]
    return drawn[: len(mistakes)], drawn[len(mistakes) :]


def time_lines(tests: Sequence[Tested]) -> list[TimeLine]:
    """Of the videos that hold several test items, those with the most mistakes."""
    by_video = defaultdict(list)
    for test in _first_of_each(tests, lambda test: test.entry.id, len(tests)):
        if test.entry.extent[4:]:
            by_video[test.entry.url].append(test)
    shared = [some for some in by_video.values() if len(some) > 1]
    shared.sort(key=lambda some: -sum(not test.right for test in some))
    return [_time_line(some) for some in shared[:_VIDEOS]]


def _first_of_each(
    tests: Iterable[Tested], key: Callable[[Tested], Hashable], most: int
) -> list[Tested]:
    firsts: dict[Hashable, Tested] = {}
    for test in tests:
        firsts.setdefault(key(test), test)
        if len(firsts) == most:
            break
    return list(firsts.values())


def _example(test: Tested, pictures: list[str], grid: Sequence[int]) -> Example:
    entry, prediction, heat = test
    if not entry.extent:
        return Example(test, 1, [], None, [])
    starts, ends = np.reshape(entry.extent, (-1, 2)).T
    sides = np.maximum(ends - starts, 1e-6)
    heat = heat.reshape(-1, grid[1], grid[0])  # time, y, x
    in_time, window, box = _scaled(heat.sum(axis=(1, 2))), None, None
    if prediction.x is not None:
        corner = np.array([prediction.x, prediction.y]) - starts[:2]
        box = (np.r_[corner, prediction.width, prediction.height] / np.tile(sides[:2], 2)).tolist()
        box = None if min(box[2:]) > 0.995 else box
    if prediction.start is not None and prediction.end is not None:
        length = prediction.end - prediction.start
        window = (prediction.start - starts[2]) / sides[2], length / sides[2]

    count = FRAMES if len(sides) == 3 else 1
    maps, views = _scaled(heat), []
    for number in range(count):
        moment = (number + 0.5) / count
        inside = window is None or 0 <= moment - window[0] <= window[1]
        cells = maps[int(moment * len(heat))] if maps and heat[0].size > 1 else []
        views.append(View(pictures[number] if pictures else None, box if inside else None, cells))
    aspect = float(np.clip(sides[0] / sides[1], 0.05, 20))
    return Example(test, aspect, views, window, in_time if len(heat) > 1 else [])


def _scaled(heat: np.ndarray) -> list:
    """With its largest magnitude as 1. It is empty if the classifier gives no heat."""
    peak = np.abs(heat).max()
    return (heat / peak).tolist() if peak > 0 else []


def _time_line(tests: list[Tested]) -> TimeLine:
    kept = sorted(tests, key=lambda test: test.right)[:_SPANS_A_VIDEO]
    busy_until, spans = [0.0] * _LANES, []
    for test in sorted(kept, key=lambda test: test.entry.extent[4]):
        start, end = test.entry.extent[4:]
        lane = next((n for n, until in enumerate(busy_until) if until <= start), _LANES - 1)
        busy_until[lane] = max(busy_until[lane], end)
        spans.append(Span(test, start, end, lane))
    return TimeLine(tests[0].prediction.path, max(busy_until) or 1.0, spans)
