"""The encoder beside FAISS with SciPy, and the intersection-kernel SVM beside LIBSVM."""

from functools import partial

import faiss
import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import manhattan_distances
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from benchmarks.common import Row, raced
from benchmarks.speed.inputs import described
from distrep import AnchorEncoder, IntersectionSVC

ANCHORS, DIMENSIONS, NEIGHBOURS, GRID, C = 8192, 48, 5, 8, 10


def soft_assignment(items):
    """What the encoder does by default: PCA, sampled anchors, a Gaussian, and a grid."""
    pool = np.random.default_rng(0).choice(np.concatenate([each.values for each in items]), 20_000)
    pca, flat = PCA(DIMENSIONS).fit(pool.astype(np.float32)), faiss.IndexFlatL2(DIMENSIONS)
    flat.add(pca.transform(pool[:ANCHORS].astype(np.float32)))
    codes = []
    for values, positions in items:
        squares, anchors = flat.search((values - pca.mean_) @ pca.components_.T, NEIGHBOURS)
        excess = squares - squares[:, :1]
        shares = np.exp(-excess / max(np.median(excess[:, -1]), 1))
        cells = (positions / (positions.max(axis=0) + 1) * GRID).astype(int) @ (1, GRID)
        places = np.zeros(anchors.size, int), (ANCHORS * cells[:, None] + anchors).ravel()
        entries = (shares / shares.sum(axis=1, keepdims=True)).ravel(), places
        codes.append(sparse.csr_array(entries, (1, GRID**2 * ANCHORS)))
    return sparse.vstack(codes).sqrt()


def libsvm(distances, rows, labels):
    """For rows of unit sum, the kernel is 1 less half their L1 distance."""
    svm = OneVsRestClassifier(SVC(C=C, kernel="precomputed"))
    return svm.fit(1 - distances(rows[::2], rows[::2]) / 2, labels[::2]).predict(
        1 - distances(rows[1::2], rows[::2]) / 2
    )


def intersection_svc(rows, labels):
    return IntersectionSVC(C=C, balanced=False).fit(rows[::2], labels[::2]).predict(rows[1::2])


def rows(setting):
    for size, step in (("small", 3), ("large", 4)):
        items, labels = (each[::step] for each in described(setting.folder, size))
        ours = partial(AnchorEncoder().fit_transform, items)
        times = raced(ours, {"FAISS and SciPy": partial(soft_assignment, items)})
        yield Row("`AnchorEncoder`", f"{len(items):,} pictures", *times)

        encoder = AnchorEncoder(n_anchors=4096, kernel="hard", power=1, grid=1)
        codes = sparse.csr_array(encoder.fit_transform(items))
        others = {
            "LIBSVM, sparse": partial(libsvm, manhattan_distances, codes, labels),
            "LIBSVM, dense": partial(
                libsvm, partial(cdist, metric="cityblock"), codes.toarray(), labels
            ),
        }
        times = raced(partial(intersection_svc, codes, labels), others)
        yield Row("`IntersectionSVC`", f"{len(items):,} pictures", *times)
