"""Exact search against the formula, written naively."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from distrep.anchors.index import AnchorIndex
from distrep.errors import InputError


def naive_distances(queries, anchors):
    rows = [((query - anchors.astype(float)) ** 2).sum(axis=1) for query in queries.astype(float)]
    return np.sqrt(np.reshape(rows, (len(queries), len(anchors))))


def assert_exact(anchors, queries, k):
    """`nearest`, with and without a radius, and `within` match the formula bit for bit."""
    index, truth = AnchorIndex(anchors, "exact"), naive_distances(queries, anchors)
    order = np.argsort(truth, axis=1, kind="stable")[:, :k]
    nearest = np.take_along_axis(truth, order, axis=1)
    indices, distances = index.nearest(queries, k)
    assert (indices.dtype, distances.dtype) == (np.int32, np.float64)
    assert_array_equal(indices, order)
    assert_array_equal(distances, nearest)

    on_the_edge = nearest[0, k // 2]
    for radius in (on_the_edge, np.nextafter(on_the_edge, 0), 0, np.inf):
        indices, distances = index.nearest(queries, k, radius=radius)
        assert_array_equal(indices, np.where(nearest <= radius, order, -1))
        assert_array_equal(distances, np.where(nearest <= radius, nearest, np.inf))
        within = index.within(queries, radius)
        assert within.shape == truth.shape
        assert_array_equal(np.diff(within.indptr), (truth <= radius).sum(axis=1))
        assert_array_equal(within.indices, np.nonzero(truth <= radius)[1])
        assert_array_equal(within.data, truth[truth <= radius])


def random_bytes(rows, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (rows, width), dtype=np.uint8)


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    count = draw(st.integers(1, 200) | st.sampled_from([1023, 1024, 1025, 2500]))
    width = draw(st.integers(1, 40))
    levels = np.array(draw(st.sampled_from([range(256), [0, 255], [0, 1, 2], [7]])), np.uint8)
    queries = rng.choice(levels, (draw(st.integers(1, 14)), width))
    return rng.choice(levels, (count, width)), queries, draw(st.integers(1, min(count, 80)))


@settings(derandomize=True, deadline=None, max_examples=80)
@given(problems())
def test_integers_match_the_formula(problem):
    assert_exact(*problem)


@pytest.mark.parametrize("k", [1, 8, 9, 64, 65, 300])
def test_integers_across_blocks(k):
    assert_exact(random_bytes(3000, 128), random_bytes(13, 128, seed=1), k)


def test_integers_at_the_greatest_width():
    extremes = np.repeat(np.array([[0], [255], [127], [128]], np.uint8), 33025, axis=1)
    assert_exact(extremes, extremes, 4)


def test_bytes_beyond_the_kernels_range():
    extremes = np.repeat(np.array([[0], [255]], np.uint8), 33026, axis=1)
    assert_exact(extremes, extremes, 2)
    assert_exact(random_bytes(2100, 3), random_bytes(3, 3, seed=1), 2100)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(problems(), st.sampled_from([0.0, 2.0**40]), st.sampled_from([2.0**-200, 1, 2.0**200]))
def test_floats_match_the_formula_at_any_offset_and_scale(problem, offset, scale):
    anchors, queries, k = problem
    assert_exact((anchors + offset) * scale, (queries + offset) * scale, k)


@pytest.mark.parametrize("k", [1, 12])
@pytest.mark.parametrize("width", [2, 24, 300])
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, shape: rng.normal(size=shape),
        lambda rng, shape: rng.standard_cauchy(shape),
        lambda rng, shape: rng.normal(size=shape) * np.geomspace(1, 1e4, shape[1]),
        lambda rng, shape: rng.normal(size=shape) / 50 + rng.integers(9, size=(shape[0], 1)),
    ],
    ids=["normal", "heavy tails", "unequal scales", "clusters near the grid's step"],
)
def test_rounding_to_bytes_loses_no_neighbour(draw, width, k):
    # Sums of these are exact in float64, whatever their order.
    points = (draw(np.random.default_rng(0), (6040, width)).clip(-3e3, 3e3) * 512).round() / 512
    assert_exact(points[40:], points[:40], k)


def test_floats_resolve_tight_clusters_far_apart():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(600, 20)) * 1e-3 + rng.choice([-1e6, 1e6], (600, 1))
    truth = naive_distances(points[:50], points)
    indices, distances = AnchorIndex(points).nearest(points[:50], 5)
    assert_array_equal(indices, np.argsort(truth)[:, :5])
    assert_allclose(distances, np.sort(truth)[:, :5], rtol=1e-14)


def test_a_query_too_far_for_float32():
    assert_exact(random_bytes(50, 1) * 1.0, np.array([[2.0**300], [3.0]]), 3)


def test_float_results_do_not_depend_on_the_batch():
    points = np.random.default_rng(0).normal(size=(1800, 37))
    index, queries = AnchorIndex(points[:1500]), points[1500:]
    alone = [index.nearest(query[None], 4) for query in queries]
    for whole, parts in zip(index.nearest(queries, 4), zip(*alone, strict=True), strict=True):
        assert_array_equal(whole, np.concatenate(parts))


@pytest.mark.parametrize(
    ("anchor_type", "query_type"), [("u1", "f4"), ("f8", "u1"), ("i8", "f2"), (">f4", "?")]
)
def test_mixed_types(anchor_type, query_type):
    queries = (random_bytes(9, 5, seed=1) / 2).astype(query_type)
    assert_exact(random_bytes(99, 5).astype(anchor_type), queries, 3)


def test_strided_and_read_only_arrays():
    values = random_bytes(200, 30)
    values.flags.writeable = False
    assert_exact(values[::-2, ::3], np.asfortranarray(values[:20, :10]), 4)


def test_queries_that_start_at_an_odd_address():
    queries = np.random.default_rng(0).integers(256, size=1 + 20 * 8, dtype=np.uint8)[1:]
    queries = queries.reshape(20, 8)
    assert AnchorIndex(queries).nearest(queries, 1)[0].ravel().tolist() == list(range(20))
    assert queries.flags.writeable


def test_the_index_keeps_its_own_anchors():
    anchors = random_bytes(10, 4)
    index, queries = AnchorIndex(anchors), anchors.copy()
    anchors[:] = 0
    assert_array_equal(index.nearest(queries, 1)[1], 0)


def test_more_queries_than_a_batch():
    assert_exact(random_bytes(5, 2), random_bytes(17000, 2, seed=1), 2)


def test_more_pairs_than_expected():
    within = AnchorIndex(random_bytes(2900, 1)).within(random_bytes(2900, 1), 255)
    assert within.nnz == 2900**2


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_no_queries(dtype):
    index, nothing = AnchorIndex(random_bytes(10, 4)), np.empty((0, 4), dtype)
    assert [part.shape for part in index.nearest(nothing, 3)] == [(0, 3), (0, 3)]
    assert index.within(nothing, 1).shape == (0, 10)


def test_threads_share_a_pickled_index():
    index, queries = AnchorIndex(random_bytes(3000, 32)), random_bytes(4000, 32, seed=1)
    copy = pickle.loads(pickle.dumps(index))
    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda part: copy.nearest(part, 5)[0], np.split(queries, 16))
    assert_array_equal(np.concatenate(list(parts)), index.nearest(queries, 5)[0])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda _: AnchorIndex(np.zeros(3)), "shape"),
        (lambda _: AnchorIndex(np.zeros((3, 0))), "shape"),
        (lambda _: AnchorIndex(np.zeros((0, 3))), "at least one anchor"),
        (lambda _: AnchorIndex([[1, 2], [3]]), "one length"),
        (lambda _: AnchorIndex([["a"]]), "real numbers"),
        (lambda _: AnchorIndex([[np.inf]]), "infinity"),
        (lambda _: AnchorIndex([[1]], "tree"), "method"),
        (lambda index: index.nearest([[0, np.nan]], 1), "NaN"),
        (lambda index: index.nearest([[0, 0, 0]], 1), "3 dimensions"),
        (lambda index: index.nearest([[0, 0]], 0), "k must"),
        (lambda index: index.nearest([[0, 0]], 1.5), "k must"),
        (lambda index: index.nearest([[0, 0]], 5), "only 4 anchors"),
        (lambda index: index.nearest([[0, 0]], 1, radius=-1), "radius"),
        (lambda index: index.within([[0, 0]], np.nan), "radius"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake(AnchorIndex(random_bytes(4, 2)))
