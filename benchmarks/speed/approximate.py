"""Approximate search beside FAISS and pynndescent, each with its fastest settings that reach the
recall. Their building and tuning are free. pynndescent's first use compiles for minutes.
"""

from bisect import bisect_left
from functools import partial

import faiss
import joblib
import numpy as np

from benchmarks.common import Row, cpu_seconds, raced
from benchmarks.speed.inputs import sift_sets
from distrep import AnchorIndex

RECALL, K, QUERIES = 0.95, 16, 10_000
# The number of FAISS's lists goes with the root of the anchors.
LISTS = {40_000: 512, 250_000: 1024}
LAYOUTS = ["IVF{},PQ64x4fs,RFlat", "IVF{},PQ32x4fs,RFlat", "IVF{},Flat", "HNSW16,Flat"]


def build_faiss(description, anchors):
    index = faiss.index_factory(anchors.shape[1], description)
    index.train(anchors[:100_000])
    index.add(anchors)
    return index


def build_pynndescent(anchors):
    from pynndescent import NNDescent

    index = NNDescent(anchors, n_neighbors=30, random_state=0, n_jobs=1)
    index.prepare()
    return index


def search_faiss(index, settings, effort, queries):
    faiss.ParameterSpace().set_index_parameters(index, settings.format(effort))
    return index.search(queries, K)[1]


def search_pynndescent(index, effort, queries):
    return index.query(queries, K, epsilon=effort / 400)[0]


def peers(anchors, cache):
    """Each peer's name, and its variants as functions of (effort, queries)."""
    for layout in (each.format(LISTS[len(anchors)]) for each in LAYOUTS):
        index = cache(build_faiss)(layout, anchors)
        variants = ["efSearch={}" if "HNSW" in layout else "nprobe={}"]
        if "PQ" in layout:
            variants = [f"nprobe={{}},k_factor_rf={factor}" for factor in (2, 3, 4, 6, 10, 16)]
        yield f"FAISS {layout}", [partial(search_faiss, index, each) for each in variants]
    yield "pynndescent", [partial(search_pynndescent, cache(build_pynndescent)(anchors))]


def recall(found, truth):
    return (found[:, :, None] == truth[: len(found), None]).any(axis=1).mean()


def tuned(variants, queries, truth, efforts=range(1, 128)):
    """The fastest search that reaches the recall, if any does."""
    searches = []
    for variant in variants:
        at = bisect_left(efforts, RECALL, key=lambda e, v=variant: recall(v(e, queries), truth))
        searches += [partial(variant, effort) for effort in efforts[at : at + 1]]
    return min(searches, key=lambda each: cpu_seconds(partial(each, queries))[0], default=None)


def rows(setting):
    pool, fresh = sift_sets(setting.folder)
    queries, sample, floats = fresh[:QUERIES], fresh[-2000:], fresh[:QUERIES].astype(np.float32)
    cache = joblib.Memory(setting.folder / "indexes", verbose=0).cache
    for count in LISTS:
        truth = AnchorIndex(pool[:count], "exact").nearest(queries, K)[0]
        index = AnchorIndex(pool[:count], "ivf", recall=RECALL, sample=sample, neighbours=K)
        others = {
            name: partial(search, floats)
            for name, variants in peers(pool[:count].astype(np.float32), cache)
            if (search := tuned(variants, floats[:1500], truth))
        }
        times = raced(partial(index.nearest, queries, K), others)
        note = f"recall {recall(index.nearest(queries, K)[0], truth):.3f}"
        yield Row("approximate search", f"{count:,} anchors, k = {K}", *times, note)
