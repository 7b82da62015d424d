"""EM beside the same iteration on SciPy's sparse matrices, on real kernel values."""

from functools import partial

import numpy as np
from scipy import sparse

from benchmarks.common import Row, raced
from benchmarks.speed.inputs import described, sift_sets
from distrep import AnchorIndex, mixture_weights

NEIGHBOURS = 32
STOPS = {"to 0.000001": {"tol": 1e-6}, "to 0.001": {"tol": 1e-3}, "3 steps": {"steps": 3}}


def scipy_weights(kernel, steps=None, tol=0):
    """It drops unused anchors first, when there are enough steps for that to pay."""
    weights = np.zeros(kernel.shape[1])
    used = slice(None)
    if steps is None:
        used = np.unique(kernel.indices)
        kernel = kernel[:, used]
    transposed, own = kernel.T, np.full(kernel.shape[1], 1 / kernel.shape[1])
    for _ in range(steps or 10**9):
        multipliers = transposed @ (1 / (kernel.shape[0] * (kernel @ own)))
        if steps is None and np.log(multipliers.max()) <= tol:
            break
        own *= multipliers
    weights[used] = own
    return weights


def kernel_matrix(index, descriptors):
    neighbours, distances = index.nearest(descriptors, NEIGHBOURS)
    excess = distances**2 - distances[:, :1] ** 2
    values = np.exp(-excess / np.median(excess[:, -1]))
    offsets = np.arange(len(values) + 1) * NEIGHBOURS
    shape = len(values), len(index.anchors)
    return sparse.csr_array((values.ravel(), neighbours.ravel(), offsets), shape)


def rows(setting):
    picture = described(setting.folder, "large")[0][0].values
    for count in (4_000, 250_000):
        kernel = kernel_matrix(AnchorIndex(sift_sets(setting.folder)[0][:count], "exact"), picture)
        for name, stop in STOPS.items():
            ours, theirs = (partial(f, kernel, **stop) for f in (mixture_weights, scipy_weights))
            size = f"a picture on {count:,} anchors"
            yield Row(f"EM, {name}", size, *raced(ours, {"SciPy": theirs}, budget=0.5))
