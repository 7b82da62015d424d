"""Neighbour search beside FAISS and pynndescent, on SIFT of Scene-15, with one thread.

DISTREP_DATA names a folder that holds scene15/CLASS/*.jpg. docs/search.md has the commands.
"""

import argparse
import os
import sys
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import faiss
import joblib
import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from PIL import Image
from threadpoolctl import threadpool_limits

from distrep.anchors import simd
from distrep.anchors.dot import DOT
from distrep.anchors.index import AnchorIndex
from distrep.features.sift import DenseSift

EXACT_CASES = [  # anchors, dimensions, k
    (256, 128, 1),
    (256, 128, 5),
    (1024, 128, 1),
    (4000, 32, 8),
    (4000, 128, 8),
    (4000, 128, 16),
    (4000, 128, 64),
    (250_000, 128, 16),
]
FAISS_INDEXES = [
    "IVF2048,Flat",
    "IVF1024,PQ32x4fs,RFlat",
    "IVF1024,PQ64x4fs,RFlat",
    "IVF1024,PQ64x4fsr,RFlat",
    "IVF2048,PQ64x4fs,RFlat",
    "IVF1024,PQ64x4fs,Refine(SQ8)",
    "HNSW16,Flat",
    "HNSW32,Flat",
]
RECALL, K = 0.95, 16

Search = Callable[[np.ndarray], np.ndarray]


def sift_sets(*counts: int) -> list[np.ndarray]:
    """Sets of distinct descriptors. No two sets share a picture."""
    paths = sorted(Path(os.environ.get("DISTREP_DATA", "")).glob("scene15/*/*.jpg"))
    if not paths:
        print("skipped: DISTREP_DATA must name a folder that holds scene15/")
        sys.exit()
    rng, sift = np.random.default_rng(0), DenseSift(step=8, bin_sizes=(4,))
    pictures, sets = iter(rng.permutation(paths)), []
    for count in counts:
        grays = (Image.open(next(pictures)).convert("L") for _ in range(max(300, count // 250)))
        values = np.concatenate([sift(np.asarray(gray)).values for gray in grays])
        distinct = np.unique(values.view("V128")).view(np.uint8).reshape(-1, 128)
        sets.append(distinct[rng.permutation(len(distinct))[:count]])
    return sets


def seconds(job: Callable[[], Any], repeats: int = 3) -> float:
    """The least CPU time of a few runs."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


@simd.operation(types.void)
def repeat_dot(builder: ir.IRBuilder, registers: ir.Value, count: ir.Value) -> None:
    """A tile's worth of independent dot instructions, `count` times, with no memory traffic."""
    vectors = builder.bitcast(registers, ir.VectorType(ir.IntType(32), DOT.lanes).as_pointer())
    places = [builder.gep(vectors, [count.type(i)]) for i in range(DOT.rows * DOT.vectors)]
    values = [builder.load(place, align=4) for place in places]
    sums = [cgutils.alloca_once_value(builder, value) for value in values]
    with cgutils.for_range(builder, count):
        for total in sums:
            old = builder.load(total)
            builder.store(DOT.emit(builder, old, old, values[0]), total)
    for total, place in zip(sums, places, strict=True):
        builder.store(builder.load(total), place, align=4)


def peak_products() -> float:
    """Multiply-adds a second of the dot instruction alone."""
    count, loop = 10**7, njit(lambda registers, count: repeat_dot(registers, count))
    registers = np.random.default_rng(0).integers(2**31, size=DOT.rows * DOT.columns, dtype="i4")
    return count * registers.size * DOT.group / seconds(partial(loop, registers, count), 6)


def compare_exact(all_anchors: np.ndarray, all_queries: np.ndarray) -> None:
    peak = peak_products()
    print(f"{DOT.name}: peak {peak / 1e9:.0f} G multiply-adds a second")
    print("anchors  dims   k  distrep us  FAISS us  ratio  of peak")
    for count, width, k in EXACT_CASES:
        anchors = all_anchors[:count, :width].copy()
        queries = all_queries[:3000, :width].copy()
        index, flat = AnchorIndex(anchors, "exact"), faiss.IndexFlatL2(width)
        flat.add(anchors.astype(np.float32))
        jobs = partial(index.nearest, queries, k), partial(flat.search, queries.astype("f4"), k)
        rounds = [[seconds(job, 2) for job in jobs] for _ in range(3 if count > 10**5 else 10)]
        ours, theirs = np.min(rounds, axis=0) / len(queries)
        print(
            f"{count:7} {width:5} {k:3} {ours * 1e6:11.2f} {theirs * 1e6:9.2f} "
            f"{theirs / ours:6.1f} {anchors.size / ours / peak:8.0%}"
        )


def build_faiss(description: str, anchors: np.ndarray) -> Any:
    index = faiss.index_factory(anchors.shape[1], description)
    index.train(anchors[:100_000])
    index.add(anchors)
    return index


def build_pynndescent(anchors: np.ndarray) -> Any:
    from pynndescent import NNDescent

    index = NNDescent(anchors, n_neighbors=30, random_state=0, n_jobs=1)
    index.prepare()
    return index


def search_faiss(index: Any, settings: str, effort: int, queries: np.ndarray) -> np.ndarray:
    faiss.ParameterSpace().set_index_parameters(index, settings.format(effort))
    return index.search(queries, K)[1]


def search_pynndescent(index: Any, effort: int, queries: np.ndarray) -> np.ndarray:
    return index.query(queries, K, epsilon=effort / 400)[0]


def peers(anchors: np.ndarray, cache: joblib.Memory) -> Iterator[tuple[str, list[Callable]]]:
    """Each peer's name, and its variants as functions of (effort, queries)."""
    for description in FAISS_INDEXES:
        index = cache.cache(build_faiss)(description, anchors)
        variants = ["efSearch={}" if "HNSW" in description else "nprobe={}"]
        if "PQ" in description:
            variants = [f"nprobe={{}},k_factor_rf={factor}" for factor in (2, 3, 4, 6, 10, 16)]
        yield f"FAISS {description}", [partial(search_faiss, index, each) for each in variants]
    yield "pynndescent", [partial(search_pynndescent, cache.cache(build_pynndescent)(anchors))]


def compare_approximate(
    anchors: np.ndarray, queries: np.ndarray, sample: np.ndarray, cache: joblib.Memory
) -> None:
    truth = AnchorIndex(anchors, "exact").nearest(queries, K)[0]
    floats = queries.astype(np.float32)

    def recall(search: Search, some: np.ndarray) -> float:
        return float((search(some)[:, :, None] == truth[: len(some), None]).any(axis=1).mean())

    def at_least_effort(variant: Callable, efforts: range = range(1, 128)) -> Iterator[Search]:
        place = bisect_left(
            efforts, RECALL, key=lambda e: recall(partial(variant, e), floats[:1500])
        )
        if place < len(efforts):
            yield partial(variant, efforts[place])

    start = time.process_time()
    index = AnchorIndex(anchors, "ivf", recall=RECALL, sample=sample, neighbours=K)
    print(f"built and tuned in {time.process_time() - start:.1f} s")
    print(f"{'':36} recall      us  ratio")

    def search(some: np.ndarray) -> np.ndarray:
        return index.nearest(some, K)[0]

    def report(name: str, search: Search, some: np.ndarray) -> None:
        # Timing ours again beside each peer keeps a change in the machine's load out of the ratio.
        theirs, ours = seconds(partial(search, some)), seconds(partial(index.nearest, queries, K))
        each = theirs / len(some) * 1e6
        print(f"{name:36} {recall(search, some):6.3f} {each:7.1f} {theirs / ours:6.1f}", flush=True)

    report("distrep ivf", search, queries)
    for name, variants in peers(anchors.astype(np.float32), cache):
        enough = [tuned for variant in variants for tuned in at_least_effort(variant)]
        if enough:
            report(name, min(enough, key=lambda s: seconds(partial(s, floats[:3000]), 2)), floats)
        else:
            print(f"{name:36} below {RECALL} at the greatest effort tried")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["exact", "approximate"])
    parser.add_argument("--cache", help="a folder that keeps the peers' indexes between runs")
    arguments = parser.parse_args()
    anchors, queries, sample = sift_sets(250_000, 10_000, 2000)
    with threadpool_limits(1):
        if arguments.part == "exact":
            compare_exact(anchors, queries)
        else:
            compare_approximate(anchors, queries, sample, joblib.Memory(arguments.cache, verbose=0))


if __name__ == "__main__":
    main()
