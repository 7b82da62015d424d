"""k-means beside FAISS's, on SIFT of Scene-15, with one thread.

DISTREP_DATA names a folder that holds scene15/CLASS/*.jpg. docs/search.md has the command.
"""

import time
from collections.abc import Callable

import faiss
import numpy as np
from search import sift_sets
from threadpoolctl import threadpool_limits

from distrep.anchors.index import AnchorIndex
from distrep.anchors.kmeans import kmeans


def faiss_kmeans(descriptors: np.ndarray, count: int) -> np.ndarray:
    """With FAISS's default 25 iterations, on all the descriptors."""
    model = faiss.Kmeans(descriptors.shape[1], count, max_points_per_centroid=len(descriptors))
    model.train(descriptors.astype(np.float32))
    return model.centroids


def measure(fit: Callable, count: int, training: np.ndarray, fresh: np.ndarray) -> float:
    """Print the time and the mean squared errors, and return the time."""
    start = time.process_time()
    centres = fit(training, count)
    spent = time.process_time() - start
    index = AnchorIndex(centres, "exact")
    errors = [(index.nearest(points, 1)[1] ** 2).mean() for points in (training, fresh)]
    print(f"{count:7} {fit.__name__:13} {spent:7.2f} {errors[0]:15.0f} {errors[1]:12.0f}")
    return spent


def main() -> None:
    training, fresh = sift_sets(100_000, 50_000)
    kmeans(training[:100], 2)  # loads the kernels
    print(f"centres {'':13} seconds  training error  fresh error")
    with threadpool_limits(1):
        for count in (256, 1024):
            ours, theirs = (measure(fit, count, training, fresh) for fit in (kmeans, faiss_kmeans))
            print(f"{count:7} ratio {theirs / ours:15.1f}")


if __name__ == "__main__":
    main()
