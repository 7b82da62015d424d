"""PCA into bytes, which brings any descriptors to the integer search and makes them narrower."""

from typing import NamedTuple

import numpy as np

from distrep.jit import kernel

# The share of the sample's coordinates that may fall outside a byte, so that outliers do not
# squeeze all the others into a few levels.
_CLIPPED = 1e-5
# Whitening would blow a direction with almost no variance up into noise.
_VARIANCE_FLOOR = 1e-4
# A row this many times further out than nearly all would decide the components by itself.
_OUTLYING, _NEARLY_ALL = 30, 0.9


class Projection(NamedTuple):
    """`descriptors @ matrix + offset`, rounded to `uint8`.

    `unit` holds the number of levels that a distance of 1 along the first component becomes.
    """

    matrix: np.ndarray
    offset: np.ndarray
    unit: np.ndarray

    @staticmethod
    def fit(
        sample: np.ndarray, dimensions: int, whiten: float, places: int = 0, place_weight: float = 0
    ) -> "Projection":
        """Keep the `dimensions` leading components, each divided by its spread to the `whiten`.

        The last `places` columns of the sample stay out of the PCA. They are kept, scaled so that
        their spread is `place_weight` times the first component's.
        """
        sample, width = _without_outliers(sample), sample.shape[1] - places
        mean = sample.mean(axis=0, dtype=np.float64)
        centred = (sample - mean).astype(np.float32)
        covariance = (centred.T @ centred).astype(np.float64) / len(sample)
        variances, axes = np.linalg.eigh(covariance[:width, :width])
        variances, axes = variances[::-1][:dimensions], axes[:, ::-1][:, :dimensions]
        axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
        first = variances[0] or 1.0

        matrix = np.zeros((width + places, len(variances) + places))
        relative = np.maximum(variances / first, _VARIANCE_FLOOR)
        matrix[:width, : len(variances)] = axes * relative ** (-whiten / 2)
        for place in range(-places, 0):
            matrix[place, place] = place_weight * np.sqrt(first / (covariance[place, place] or 1))
        reach = np.quantile(np.abs(centred @ matrix.astype(np.float32)), 1 - _CLIPPED)
        unit = 127 / float(reach or 1)
        offset = 128 - mean @ matrix * unit
        return Projection((matrix * unit).astype("f4"), offset.astype("f4"), np.array([unit]))

    def __call__(self, descriptors: np.ndarray) -> np.ndarray:
        return _to_bytes(descriptors.astype(np.float32, copy=False) @ self.matrix, self.offset)


def _without_outliers(sample: np.ndarray) -> np.ndarray:
    if sample.dtype == np.uint8:
        return sample
    reach = np.abs(sample - np.median(sample, axis=0).astype(np.float64)).max(axis=1)
    if not reach.any():
        return sample
    return sample[reach <= _OUTLYING * np.quantile(reach[reach > 0], _NEARLY_ALL, method="lower")]


@kernel
def _to_bytes(projected: np.ndarray, offset: np.ndarray) -> np.ndarray:
    levels = np.empty(projected.shape, np.uint8)
    for row in range(len(projected)):
        for k in range(len(offset)):
            level = projected[row, k] + offset[k] + np.float32(0.5)
            levels[row, k] = np.int32(min(max(level, np.float32(0)), np.float32(255)))
    return levels
