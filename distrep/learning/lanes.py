"""Weights with their classes side by side, so that one load serves 16 of them."""

import threading
from typing import Any, NamedTuple

import numpy as np

from distrep.simd import LANES, aligned_zeros


class LaneWeights(NamedTuple):
    """`blocks` is (blocks of classes, regions, dimensions x lanes)."""

    blocks: np.ndarray
    classes: int
    lanes: int

    @staticmethod
    def of(weights: np.ndarray, lanes: int = LANES) -> "LaneWeights":
        """A rearranged copy of weights of shape (classes, regions, dimensions)."""
        classes, regions, dimensions = weights.shape
        blocks = aligned_zeros((-(-classes // lanes), regions, dimensions, lanes))
        for number, block in enumerate(blocks):
            some = weights[number * lanes : (number + 1) * lanes]
            block[..., : len(some)] = np.moveaxis(some, 0, -1)
        return LaneWeights(blocks.reshape(len(blocks), regions, -1), classes, lanes)

    def by_class(self) -> np.ndarray:
        """The inverse of `of`."""
        count, regions, _ = self.blocks.shape
        apart = np.moveaxis(self.blocks.reshape(count, regions, -1, self.lanes), -1, 1)
        return np.ascontiguousarray(apart).reshape(count * self.lanes, regions, -1)[: self.classes]


class Weights:
    """Weights to search with. They travel by class, without the lanes that no class fills."""

    def __init__(self, by_class: np.ndarray) -> None:
        self.by_class = by_class
        self._in_lanes: LaneWeights | None = None
        self._lock = threading.Lock()

    @property
    def in_lanes(self) -> LaneWeights:
        """Made once, however many threads search with them."""
        with self._lock:
            self._in_lanes = self._in_lanes or LaneWeights.of(self.by_class)
            return self._in_lanes

    @staticmethod
    def copies(classes: int) -> float:
        """The memory of both layouts, over that of the weights by class."""
        return 1 + -(-classes // LANES) * LANES / classes

    def __reduce__(self) -> tuple[Any, ...]:
        return Weights, (self.by_class,)
