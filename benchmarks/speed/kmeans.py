"""k-means beside FAISS's and scikit-learn's, each for FAISS's default of 25 iterations."""

from functools import partial

import faiss
import numpy as np
from sklearn.cluster import KMeans

from benchmarks.common import Row, raced
from benchmarks.speed.inputs import sift_sets
from distrep import AnchorIndex
from distrep.anchors.kmeans import kmeans


def faiss_kmeans(descriptors, count):
    model = faiss.Kmeans(descriptors.shape[1], count, max_points_per_centroid=len(descriptors))
    model.train(descriptors.astype(np.float32))
    return model.centroids


def scikit_kmeans(descriptors, count):
    KMeans(count, init="random", n_init=1, max_iter=25).fit(descriptors.astype(np.float32))


def rows(setting):
    pool, fresh = sift_sets(setting.folder)

    def error(fit):
        return (AnchorIndex(fit(), "exact").nearest(fresh[:50_000], 1)[1] ** 2).mean()

    for size, count in ((10_000, 64), (100_000, 1024)):
        fits = (partial(fit, pool[:size], count) for fit in (kmeans, faiss_kmeans, scikit_kmeans))
        ours, flat, scikit = fits
        note = f"error on fresh data {error(ours) / error(flat) - 1:+.1%}"
        times = raced(ours, {"FAISS": flat, "scikit-learn": scikit})
        yield Row("k-means", f"{size:,} descriptors, {count:,} centres", *times, note)
