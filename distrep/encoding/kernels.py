"""Kernels between descriptors and anchors, and their bandwidths as the data set them.

All four are one formula: a Gaussian over a descriptor's k nearest anchors within a radius. A ball
has an infinite bandwidth, a plain Gaussian an infinite radius, and hard assignment has k = 1.

A sampled anchor is itself a training descriptor. Were that descriptor to find it, at distance 0,
training items would look unlike any others. So an anchor that occurred once is invisible to an
exact copy of itself, which is what leaving that one descriptor out of the sample would give.
"""

from typing import NamedTuple

import numpy as np

from distrep.anchors.index import AnchorIndex
from distrep.jit import kernel
from distrep.settings import Encode

_TRIAL_DESCRIPTORS = 2000


class Neighbourhoods(NamedTuple):
    """Each descriptor's anchors, (descriptors, k), with -1 and infinity where it has fewer.

    `cut_off` counts the descriptors that had more than k anchors within the radius.
    """

    anchors: np.ndarray
    distances: np.ndarray
    cut_off: int


class Kernel(NamedTuple):
    neighbours: int
    radius: float = np.inf
    bandwidth: float = np.inf

    def neighbourhoods(
        self, index: AnchorIndex, lone: np.ndarray, descriptors: np.ndarray
    ) -> Neighbourhoods:
        """`lone` marks the anchors that occurred once."""
        bounded = self.radius < np.inf
        asked = min(self.neighbours + (bounded or bool(lone.any())), len(lone))
        anchors, distances = index.nearest(
            descriptors, asked, radius=self.radius if bounded else None
        )
        if asked > 1:
            _leave_out_self(anchors, distances, lone)
        cut_off = np.count_nonzero(anchors[:, self.neighbours :] >= 0) if bounded else 0
        kept = np.s_[:, : self.neighbours]
        return Neighbourhoods(anchors[kept].copy(), distances[kept].copy(), int(cut_off))

    def values(self, distances: np.ndarray) -> np.ndarray:
        """Kernel values, scaled so that each descriptor's largest is 1 and none underflows."""
        exponents = _exponents(distances, 0.5 / self.bandwidth**2)
        return np.exp(exponents, out=exponents)


def fit_kernel(
    settings: Encode, index: AnchorIndex, lone: np.ndarray, sample: np.ndarray, unit: float
) -> Kernel:
    """Set the radius and bandwidth from training descriptors, unless the settings give them.

    `unit` is what a distance of 1 in the settings measures in the index.
    """
    if settings.kernel == "hard":
        return Kernel(1)
    trial = sample[:_TRIAL_DESCRIPTORS]
    distances = Kernel(settings.neighbours).neighbourhoods(index, lone, trial).distances
    radius = bandwidth = np.inf
    if settings.kernel != "gaussian":
        match settings.radius:
            case "coverage":
                # A hair wider, so that rounding cannot leave out the descriptor that set it.
                radius = np.quantile(distances[:, 0], settings.coverage, method="higher") * 1.000001
            case "mean-distance":
                radius = _papers_radius(index.anchors, sample)
            case given:
                radius = given * unit
    if settings.kernel != "ball":
        bandwidth = settings.bandwidth * unit if settings.bandwidth else _typical_fall(distances)
    return Kernel(settings.neighbours, float(radius), float(bandwidth))


def _typical_fall(distances: np.ndarray) -> float:
    """The bandwidth at which a typical descriptor's last neighbour gets 1/e of its first's value.

    Only such ratios reach EM, and in many dimensions they are unrelated to the distances' size.
    """
    farthest = np.where(np.isfinite(distances), distances, 0).max(axis=1)
    spreads = farthest**2 - distances[:, 0] ** 2
    return np.sqrt(np.median(spreads[spreads > 0]) / 2) if (spreads > 0).any() else np.inf


def _papers_radius(anchors: np.ndarray, sample: np.ndarray) -> float:
    """The mean distance between descriptors, widened until every anchor reaches one of them."""
    trial = sample[:_TRIAL_DESCRIPTORS]
    index = AnchorIndex(trial, "exact")
    mean = index.nearest(trial, len(trial))[1].sum() / max(len(trial) * (len(trial) - 1), 1)
    return max(mean, index.nearest(anchors, 1)[1].max())


@kernel
def _leave_out_self(anchors: np.ndarray, distances: np.ndarray, lone: np.ndarray) -> None:
    last = anchors.shape[1] - 1
    for row in range(len(anchors)):
        if distances[row, 0] == 0 and lone[anchors[row, 0]]:
            for rank in range(last):
                anchors[row, rank] = anchors[row, rank + 1]
                distances[row, rank] = distances[row, rank + 1]
            anchors[row, last], distances[row, last] = -1, np.inf


@kernel
def _exponents(distances: np.ndarray, sharpness: float) -> np.ndarray:
    exponents = np.full(distances.shape, -np.inf)
    for row in range(len(distances)):
        for rank in range(distances.shape[1]):
            if distances[row, rank] < np.inf:
                excess = distances[row, rank] ** 2 - distances[row, 0] ** 2
                exponents[row, rank] = -sharpness * max(excess, 0.0)
    return exponents
