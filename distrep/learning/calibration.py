"""Turning scores into probabilities: a softmax with one slope, and an offset for each class.

It is fitted to the scores of items that the classifier was not trained on. A class-balanced
classifier scores as if all classes were equally common, so the offsets start from the classes' real
frequencies and move only as far as the held-out items justify.
"""

from typing import NamedTuple

import numpy as np

_OFFSET_PRIOR = 1.0
# Weak, but it keeps the slope finite when every held-out item is right.
_SLOPE_PRIOR = 0.01
_NEWTON_STEPS = 100


class Calibration(NamedTuple):
    slope: np.ndarray
    offsets: np.ndarray

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        logits = self.slope * scores + self.offsets
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def rebalanced(self, former_counts: np.ndarray, counts: np.ndarray) -> "Calibration":
        """For classes whose sizes have changed since the fit."""
        return self._replace(offsets=self.offsets + np.log(counts / former_counts))


def fit_calibration(scores: np.ndarray, labels: np.ndarray, counts: np.ndarray) -> Calibration:
    """Fit to held-out `scores` and `labels`. `counts` is the size of each class in training."""
    classes = len(counts)
    held = np.bincount(labels, minlength=classes)
    weights = (counts / counts.sum() * len(labels))[labels] / held[labels]
    spread = float(np.ptp(scores, axis=1).mean()) or 1.0
    scores = scores.astype(np.float64) / spread
    truth = np.eye(classes)[labels]
    start = np.r_[0, np.log(counts / counts.sum())]
    priors = np.r_[_SLOPE_PRIOR, np.full(classes, _OFFSET_PRIOR)]

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        chances = Calibration(point[:1], point[1:]).probabilities(scores)
        surprise = -np.log(np.maximum((chances * truth).sum(axis=1), 1e-300))
        return (weights * surprise).sum() + (priors * (point - start) ** 2).sum() / 2, chances

    point = start
    value, chances = loss(point)
    for _ in range(_NEWTON_STEPS):
        gradient, hessian = _derivatives(scores, truth, chances, weights)
        step = np.linalg.solve(hessian + np.diag(priors), gradient + priors * (point - start))
        while (trial := loss(point - step))[0] > value:
            step /= 2
        point, (value, chances) = point - step, trial
        if np.abs(step).max() < 1e-6:
            break
    # Scores that mislead on held-out items say nothing. They are no reason to believe the opposite.
    point = point if point[0] > 0 else start
    return Calibration(point[:1] / spread, point[1:])


def _derivatives(
    scores: np.ndarray, truth: np.ndarray, chances: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of the weighted log loss, by the slope and then the offsets."""
    errors = weights[:, np.newaxis] * (chances - truth)
    mass = weights[:, np.newaxis] * chances
    centred = scores - (chances * scores).sum(axis=1, keepdims=True)
    across = (mass * centred).sum(axis=0)
    hessian = np.empty((len(across) + 1,) * 2)
    hessian[0, 0] = (mass * centred**2).sum()
    hessian[0, 1:] = hessian[1:, 0] = across
    hessian[1:, 1:] = np.diag(mass.sum(axis=0)) - mass.T @ chances
    return np.r_[(errors * scores).sum(), errors.sum(axis=0)], hessian
