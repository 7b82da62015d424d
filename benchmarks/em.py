"""EM beside the same iteration on SciPy's sparse matrices, on real kernel values, on one thread."""

from functools import partial

import numpy as np
from common import cpu_seconds, grey_pictures
from scipy import sparse

from distrep import AnchorIndex, DenseSift, mixture_weights

NEIGHBOURS = 32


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


def each(solve, kernels, **stop):
    return [solve(kernel, **stop) for kernel in kernels]


def main():
    sift = DenseSift(bin_sizes=(4,))
    items = [sift(picture).values for picture in grey_pictures("scene15", 320)[0]]
    pool = np.random.default_rng(0).permutation(np.concatenate(items[4:]))
    for anchors in (4_000, 275_000):
        index = AnchorIndex(pool[:anchors], "exact")
        kernels = [kernel_matrix(index, item) for item in items[:4]]
        for stop in ({"steps": 3}, {"tol": 1e-3}, {"tol": 1e-6}):
            repeats = 20 if "steps" in stop else 1
            mixture_weights(kernels[0][:3], **stop)
            ours, theirs = (
                cpu_seconds(partial(each, solve, kernels, **stop), repeats)[0]
                for solve in (mixture_weights, scipy_weights)
            )
            print(
                f"EM, {anchors:,} anchors, {stop}: {250 * ours:.2f} ms, {theirs / ours:.1f}x SciPy"
            )


if __name__ == "__main__":
    main()
