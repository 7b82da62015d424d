"""Exact search beside FAISS's flat index and scikit-learn, and beside the dot instruction."""

from functools import partial

import faiss
import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from benchmarks.common import Row, raced
from benchmarks.speed.inputs import sift_sets
from distrep import AnchorIndex
from distrep.anchors.dot import DOT
from distrep.anchors.tiles import operation

QUERIES, DOTS = 3000, 10**7
CASES = [  # anchors, dimensions, k, whether they are floats
    (256, 128, 1, False),
    (256, 128, 8, False),
    (4000, 32, 8, False),
    (4000, 128, 1, False),
    (4000, 128, 16, False),
    (250_000, 128, 16, False),
    (256, 96, 8, True),
    (4000, 96, 16, True),
    (250_000, 96, 16, True),
]


@operation(types.void)
def repeat_dot(builder, registers, count):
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


def rows(setting):
    sift = sift_sets(setting.folder)
    sift = sift[0][:250_000], sift[1][:QUERIES]
    floats = list(map(PCA().fit(sift[0][:20_000].astype(np.float32)).transform, sift))
    registers = np.random.default_rng(0).integers(2**31, size=DOT.rows * DOT.columns, dtype="i4")
    dots = partial(njit(lambda registers, count: repeat_dot(registers, count)), registers, DOTS)

    for count, width, k, as_floats in CASES:
        anchors, queries = floats if as_floats else sift
        anchors, queries = anchors[:count, :width].copy(), queries[:, :width].copy()
        flat, theirs = faiss.IndexFlatL2(width), queries.astype(np.float32)
        flat.add(anchors.astype(np.float32))
        brute = NearestNeighbors(n_neighbors=k).fit(anchors.astype(np.float32))
        ours = partial(AnchorIndex(anchors, "exact").nearest, queries, k)
        peers = {
            "FAISS": partial(flat.search, theirs, k),
            "scikit-learn": partial(brute.kneighbors, theirs),
        }
        seconds, others = raced(ours, peers)
        again, peak = raced(ours, {"peak": dots}, budget=8 * seconds)
        share = anchors.size * QUERIES / again / (DOTS * registers.size * DOT.group / peak["peak"])
        size = f"{count:,} anchors of {width} {'floats' if as_floats else 'bytes'}, k = {k}"
        yield Row("exact search", size, seconds, others, f"{share:.0%} of the dot peak")
