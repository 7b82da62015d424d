"""Small labelled sets of local descriptors."""

import numpy as np

from distrep import Described


def made_items(count, *, descriptors=30, width=8, axes=0, dtype=np.float64, classes=3):
    """Half of an item's descriptors lie about its class's centre, and half about shared ones."""
    random = np.random.default_rng(0)
    centres = random.uniform(40, 215, (classes + 3, width))
    labels, items = np.arange(count) % classes, []
    for label in labels:
        rows = random.integers(descriptors // 2 + 1, descriptors * 3 // 2)
        about = np.where(np.arange(rows) % 2, random.integers(classes, classes + 3, rows), label)
        values = (centres[about] + random.normal(0, 5, (rows, width))).astype(dtype)
        items.append(Described(values, random.uniform(0, 100, (rows, axes))) if axes else values)
    return items, labels
