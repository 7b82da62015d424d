"""What the video descriptors share: they work on a stream of frames, in bounded memory.

Frames arrive at a fixed rate: number k, its tick, belongs to k / rate seconds. A descriptor is a
chain of stages. Each stage is a pure function of a short window of the results of the stage before,
and the first and last results are repeated past the video's ends. So what is found at one tick
depends only on the frames within the sum of the windows, and a long video can be described in
overlapping pieces that join to exactly the whole.
"""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from distrep.errors import InputError
from distrep.features.described import Described
from distrep.hashing import row_hashes


class Points(NamedTuple):
    """Descriptors on their way to a `Described`, with the strengths that rank them.

    Attributes
    ----------
    values : ndarray of shape (points, dimensions)
    positions : float32 ndarray of shape (points, 3)
        x and y in pixels, and time in seconds.
    strengths : float32 ndarray of shape (points,)
    """

    values: np.ndarray
    positions: np.ndarray
    strengths: np.ndarray

    def take(self, rows: np.ndarray) -> "Points":
        """The points that an index array or a mask selects."""
        return Points(*(column[rows] for column in self))

    def between(self, start: float, end: float) -> "Points":
        """The points from `start` seconds up to, but not at, `end`."""
        times = self.positions[:, 2]
        return self.take((times >= np.float32(start)) & (times < np.float32(end)))

    def described(self) -> Described:
        return Described(self.values, self.positions)


class Stage(NamedTuple):
    """`function(tick, window)` sees the inputs from `tick - before` to `tick + after`."""

    function: Callable[[int, Sequence[Any]], Any]
    before: int = 0
    after: int = 0


@dataclass(frozen=True, kw_only=True)
class VideoDescriptor(ABC):
    """The base of the video descriptors.

    Parameters
    ----------
    rate : float
        Frames a second, to which every video is resampled.
    strongest : int or None
        How many descriptors an item keeps; None keeps all.
    max_descriptors : int
        An item that still has more keeps an even draw of this many, so that its size is bounded.
    """

    rate: float = 25.0
    strongest: int | None = None
    max_descriptors: int = 65_536

    def __post_init__(self) -> None:
        self._require(0 < self.rate < math.inf, "a positive rate")
        self._require(self.strongest is None or self.strongest > 0, "`strongest` above 0, or None")
        self._require(self.max_descriptors > 0, "`max_descriptors` above 0")

    @abstractmethod
    def chains(self) -> list[list[Stage]]:
        """One chain for each independent scale, from a frame to its `Points` or None."""

    @abstractmethod
    def no_values(self) -> np.ndarray:
        """An array of shape (0, dimensions), of the descriptors' type."""

    @property
    def margin(self) -> float:
        """A descriptor depends on no frame that is more than this many seconds away."""
        reaches = (
            max(sum(stage.before for stage in chain), sum(stage.after for stage in chain))
            for chain in self.chains()
        )
        return max(reaches) / self.rate

    @property
    def most(self) -> int:
        """No item has more descriptors than this."""
        return min(self.strongest or self.max_descriptors, self.max_descriptors)

    def stream(self, first_tick: int = 0) -> "Stream":
        """Start describing frames, the first of which is at `first_tick / rate` seconds."""
        return Stream(self, first_tick)

    def in_order(self, parts: Iterable[Points]) -> Points:
        """All the points of some parts, in order of time."""
        none = Points(self.no_values(), np.empty((0, 3), np.float32), np.empty(0, np.float32))
        points = Points(*map(np.concatenate, zip(none, *parts, strict=True)))
        times = points.positions[:, 2]
        return (
            points if np.all(times[1:] >= times[:-1]) else points.take(times.argsort(stable=True))
        )

    def join(self, parts: Iterable[Points]) -> Points:
        """Merge the points of separate time ranges, and keep the strongest, in order of time.

        The parts may come in any order, and may have been joined before: the result is the same.
        """
        points = self.in_order(parts)
        if len(points.values) <= self.most:
            return points
        ranks = -points.strengths if self.strongest else row_hashes(points.positions, "lots")
        return points.take(np.sort(ranks.argsort(stable=True)[: self.most]))

    def __call__(self, frames: Iterable[np.ndarray]) -> Described:
        """Describe a `uint8` clip of shape (frames, height, width), taken at `rate`."""
        stream, collector = self.stream(), Collector(self)
        for frame in frames:
            collector.add(stream.push(frame))
        collector.add(stream.finish())
        return collector.points().described()

    def _points(
        self, tick: int, values: np.ndarray, places: np.ndarray, strengths: np.ndarray
    ) -> Points:
        positions = np.empty((len(values), 3), np.float32)
        positions[:, :2], positions[:, 2] = places, tick / self.rate
        return Points(values, positions, strengths.astype(np.float32))

    def _require(self, holds: bool, what: str) -> None:
        if not holds:
            raise InputError(f"{type(self).__name__} needs {what}")


class Stream:
    """Takes frames one by one, and returns each tick's points as soon as they are known."""

    def __init__(self, descriptor: VideoDescriptor, first_tick: int) -> None:
        cv2.setNumThreads(1)  # The workers own the parallelism.
        self._chains = [
            [_Window(stage, first_tick) for stage in chain] for chain in descriptor.chains()
        ]
        self._shape: tuple[int, ...] | None = None

    def push(self, frame: np.ndarray) -> list[Points]:
        """Add the next frame, a `uint8` array of shape (height, width), which is not kept."""
        frame = np.array(frame, order="C")
        if frame.ndim != 2 or frame.dtype != np.uint8 or not frame.size:
            raise InputError(
                f"a frame must be uint8 of shape (height, width), not {frame.dtype} {frame.shape}"
            )
        if self._shape not in (None, frame.shape):
            raise InputError(f"the frames' shape changes from {self._shape} to {frame.shape}")
        self._shape = frame.shape
        return self._run([frame], ending=False)

    def finish(self) -> list[Points]:
        """The points of the last frames."""
        return self._run([], ending=True)

    def _run(self, frames: list[np.ndarray], *, ending: bool) -> list[Points]:
        found: list[Points] = []
        for chain in self._chains:
            results: list[Any] = frames
            for window in chain:
                results = window.advance(results, ending=ending)
            found += [points for points in results if points is not None]
        return found


class Collector:
    """Gathers one item's points, and drops those that it can no longer keep."""

    def __init__(self, descriptor: VideoDescriptor) -> None:
        self._descriptor = descriptor
        self._parts: list[Points] = []
        self._count = 0

    def add(self, parts: Iterable[Points]) -> None:
        for part in parts:
            self._parts.append(part)
            self._count += len(part.values)
        if self._count > 2 * self._descriptor.most:
            self._parts, self._count = [self.points()], self._descriptor.most

    def points(self) -> Points:
        return self._descriptor.join(self._parts)


class _Window:
    """One stage, with the inputs that it still needs."""

    def __init__(self, stage: Stage, tick: int) -> None:
        self._stage = stage
        self._tick = tick
        self._inputs: deque[Any] = deque(maxlen=stage.before + 1 + stage.after)

    def advance(self, inputs: list[Any], *, ending: bool) -> list[Any]:
        if inputs and not self._inputs:
            self._inputs.extend(inputs[:1] * self._stage.before)
        if ending:
            inputs = inputs + [*self._inputs, *inputs][-1:] * self._stage.after
        results = []
        for latest in inputs:
            self._inputs.append(latest)
            if len(self._inputs) == self._inputs.maxlen:
                results.append(self._stage.function(self._tick, tuple(self._inputs)))
                self._tick += 1
        return results
