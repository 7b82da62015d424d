"""The latent SVM's formulas, written the slow and obvious way, and small problems for them."""

import numpy as np

from distrep.encoding.codes import Codes
from distrep.learning.search import Searcher
from distrep.learning.solver import Examples


def as_codes(dense):
    """From (items, cells, anchors, width)."""
    rows = dense.reshape(-1, *dense.shape[2:])
    filled = rows.any(axis=2)
    offsets = np.r_[0, np.cumsum(filled.sum(axis=1))]
    return Codes(offsets, np.nonzero(filled)[1].astype(np.uint16), rows[filled], dense.shape[2])


def random_cells(random, items, cells, anchors=12, width=1, dtype=np.float32):
    values = random.integers(1 if width == 1 else -100, 100, (items, cells, anchors, width))
    return (values * (random.random((items, cells, anchors, 1)) < 0.3)).astype(dtype)


def window_features(cells, space):
    """Every window's feature vector for one item: (windows, regions, dimensions)."""
    volume = cells.reshape(*space.grid[::-1], -1).astype(np.float64)
    vectors = []
    for box in space.tables.boxes:
        inside = volume[tuple(slice(low, high) for low, high in box[::-1])]
        total = inside.reshape(-1, volume.shape[-1]).sum(axis=0)
        norm = np.linalg.norm(total) if space.norm == "l2" else np.abs(inside).sum()
        vectors.append(total / (norm or 1))
    return np.array(vectors)[space.tables.regions] * space.tables.gains[:, np.newaxis]


def window_scores(dense, space, weights):
    """(items, classes, windows)."""
    return np.array([np.einsum("wrd,crd->cw", window_features(x, space), weights) for x in dense])


def latent_objective(dense, labels, space, weights, costs, window_count):
    scores = window_scores(dense, space, weights)[:, :, :window_count].max(axis=2)
    losses = np.arange(len(weights)) != labels[:, np.newaxis]
    slack = (scores + losses).max(axis=1) - scores[np.arange(len(labels)), labels]
    return (weights.astype(np.float64) ** 2).sum() / 2 + costs @ slack


def planted(random, items, grid=(4, 4), classes=3, anchors=16):
    """Clutter, with each class's own anchor strong in a 2 x 2 box somewhere. Also the corners."""
    labels = np.arange(items) % classes
    dense = random_cells(random, items, grid[0] * grid[1], anchors).reshape(items, *grid[::-1], -1)
    corners = random.integers(0, np.array(grid) - 1, (items, 2))
    for item, (x, y) in enumerate(corners):
        dense[item, y : y + 2, x : x + 2, labels[item]] += 150
    return dense.reshape(items, -1, anchors, 1), labels, corners


def examples_of(dense, labels, space):
    return Examples.in_memory(Searcher(as_codes(dense), space), labels)
