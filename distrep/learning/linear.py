"""A trained latent-window model: its scores, and where its evidence lies.

The best window is often only the most telling part of an object. The windows that score nearly as
well cover the rest, so the box that is reported is the mean of all windows, weighted by score.
A video's box follows its cells' evidence instead.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from distrep.encoding.codes import Codes
from distrep.encoding.rows import dot_row
from distrep.jit import kernel
from distrep.learning.evidence import evidence_box
from distrep.learning.lanes import Weights
from distrep.learning.search import Searcher
from distrep.learning.windows import WindowSpace

# A window that scores this share below the best counts 1/e as much.
_TEMPERATURE = 0.09


class Decisions(NamedTuple):
    """What a classifier makes of some items.

    Attributes
    ----------
    scores : (items, classes)
    boxes : (items, axes, 2)
        Where the best class's evidence starts and ends, as shares of the item's extent.
    heat : (items, cells)
        What each cell adds to the best class's score.
    """

    scores: np.ndarray
    boxes: np.ndarray
    heat: np.ndarray


def whole_boxes(items: int, space: WindowSpace) -> np.ndarray:
    return np.tile(np.array([0, 1], np.float32), (items, len(space.grid), 1))


@dataclass(frozen=True)
class LinearClassifier:
    """`weights` is (classes, regions, dimensions)."""

    space: WindowSpace
    weights: np.ndarray

    @cached_property
    def search_weights(self) -> Weights:
        return Weights(self.weights)

    def decide(self, codes: Codes) -> Decisions:
        searcher = Searcher(codes, self.space)
        scores, windows = searcher.best_windows(self.search_weights)
        tables = self.space.tables
        boxes = whole_boxes(len(scores), self.space)
        heat = np.zeros((len(scores), self.space.cells), np.float32)
        for item, label in enumerate(scores.argmax(axis=1)):
            first_row, scales = item * self.space.cells, searcher.scales[item]
            cell_scores = _cell_scores(codes, first_row, self.weights[label], tables.reaches)
            regions = tables.regions[windows[item, label]]
            shares = tables.covers[regions] * (tables.gains * scales[regions])[:, np.newaxis]
            heat[item] = (shares * cell_scores).sum(axis=0)
            if self.space.kind.startswith("crop") and len(self.space.grid) == 3:
                boxes[item] = evidence_box(heat[item], self.space.grid)
            elif self.space.kind.startswith("crop"):
                boxes[item] = self._extent(cell_scores[tables.context], scales)
        return Decisions(scores, boxes, heat)

    @cached_property
    def _crops(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The boxes that windows crop: their numbers, their cells, and their edges as shares."""
        tables = self.space.tables
        crops = np.unique(tables.regions[:, tables.context])
        edges = tables.boxes[crops] / np.array(self.space.grid)[:, np.newaxis]
        return crops, tables.covers[crops].astype(np.float32), edges.reshape(len(crops), -1)

    def _extent(self, cell_scores: np.ndarray, scales: np.ndarray) -> np.ndarray:
        crops, covers, edges = self._crops
        scores = covers @ cell_scores * scales[crops]
        best = scores.max()
        votes = np.exp((scores - best) / (_TEMPERATURE * abs(best) or 1))
        return (votes @ edges / votes.sum()).clip(0, 1).reshape(-1, 2)


@kernel
def _cell_scores(
    codes: Codes, first_row: int, weights: np.ndarray, reaches: np.ndarray
) -> np.ndarray:
    """Each cell's score under one class's weights for each region: (regions, cells)."""
    scores = np.zeros(reaches.shape, np.float32)
    for region in range(len(reaches)):
        for cell in range(reaches.shape[1]):
            if reaches[region, cell]:
                scores[region, cell] = dot_row(weights[region], codes, first_row + cell)
    return scores
