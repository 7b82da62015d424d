"""One window, which is Crammer and Singer's problem, beside LIBLINEAR.

It gets the loosest of its tolerances that brings it as near the optimum.
"""

from functools import partial

import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits, make_classification
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from benchmarks.common import Row, raced
from benchmarks.speed.inputs import described
from distrep import AnchorEncoder, LatentWindowClassifier

C, GAP = 3.0, 0.01


def crammer_singer(weights, rows, labels):
    scores = rows @ weights.T
    truth = scores[np.arange(len(labels)), labels]
    losses = np.arange(len(weights)) != labels[:, np.newaxis]
    return (weights**2).sum() / 2 + C * ((scores + losses).max(axis=1) - truth).sum()


def problems(folder):
    yield "1,797 dense rows of 64", load_digits(return_X_y=True)
    made = make_classification(20_000, 200, n_informative=40, n_classes=8, random_state=0)
    yield "20,000 dense rows of 200", made
    for size, anchors in (("small", 1024), ("large", 8192)):
        items, labels = described(folder, size)
        codes = AnchorEncoder(n_anchors=anchors, grid=1).fit_transform(items)
        rows = sparse.csr_array(codes, dtype=np.float64)
        yield f"{len(items):,} pictures on {anchors:,} anchors", (rows, labels)


def rows(setting):
    for name, (features, labels) in problems(setting.folder):
        features = normalize(features)
        ours = partial(LatentWindowClassifier(C=C, gap=GAP, balanced=False).fit, features, labels)
        objective = crammer_singer(ours().coef_, features, labels)
        for tol in 0.5 ** np.arange(12):
            peer = LinearSVC(C=C, multi_class="crammer_singer", fit_intercept=False, tol=tol)
            theirs = partial(peer.set_params(random_state=0).fit, features, labels)
            if crammer_singer(theirs().coef_, features, labels) <= objective:
                break
        yield Row("`LatentWindowClassifier`, one window", name, *raced(ours, {"LIBLINEAR": theirs}))
