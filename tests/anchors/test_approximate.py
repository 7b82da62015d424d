"""Approximate search against exact search, and the choice between them."""

import io
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from distrep.anchors.index import AnchorIndex
from distrep.errors import InputError


def descriptors(count, seed, width=32):
    """Bytes near a space of 8 dimensions: like real descriptors, neither clustered nor uniform."""
    basis = np.random.default_rng(0).normal(size=(8, width))
    rng = np.random.default_rng(seed)
    values = 128 + 12 * rng.normal(size=(count, 8)) @ basis + 3 * rng.normal(size=(count, width))
    return values.clip(0, 255).astype(np.uint8)


ANCHORS, QUERIES = descriptors(6000, seed=1), descriptors(1000, seed=2)
EXACT = AnchorIndex(ANCHORS, "exact")


def recall(index, k):
    return (index.nearest(QUERIES, k)[1] <= EXACT.nearest(QUERIES, k)[1][:, -1:]).mean()


def assert_same_results(left, right):
    for one, other in zip(left, right, strict=True):
        assert_array_equal(one, other)


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(("ivf", np.uint8), id="ivf"),
        pytest.param(("ivf", np.float32), id="ivf-floats"),
        pytest.param(("nndescent", np.uint8), id="nndescent", marks=pytest.mark.slow),
    ],
)
def index(request):
    method, dtype = request.param
    return AnchorIndex(ANCHORS.astype(dtype), method)


@pytest.mark.parametrize("k", [1, 5, 16, 100, 300])
def test_the_target_holds_on_fresh_queries_for_any_k(index, k):
    assert recall(index, k) >= 0.95


def test_measured_recall_is_what_fresh_queries_get(index):
    assert index.measured_recall < 1
    assert index.measured_recall == pytest.approx(recall(index, 16), abs=0.01)


def test_reported_distances_are_true_and_in_order(index):
    indices, distances = index.nearest(QUERIES, 16)
    assert_array_equal(distances, np.linalg.norm(QUERIES[:, None] * 1.0 - ANCHORS[indices], axis=2))
    assert (np.lexsort((indices, distances)) == np.arange(16)).all()
    assert np.diff(np.sort(indices)).all()


def test_a_radius_only_cuts_off(index):
    indices, distances = index.nearest(QUERIES, 16)
    near = distances <= 100
    expected = np.where(near, indices, -1), np.where(near, distances, np.inf)
    assert_same_results(index.nearest(QUERIES, 16, radius=100), expected)


@pytest.mark.parametrize("radius", [70, 110, 200])
def test_within_finds_true_pairs_and_nearly_all(index, radius):
    found, truth = index.within(QUERIES[:300], radius), EXACT.within(QUERIES[:300], radius)
    assert found.has_canonical_format
    assert_array_equal(found.data, truth.toarray()[found.tocoo().coords])
    assert found.nnz >= 0.95 * truth.nnz


def test_within_stores_zeros(index):
    assert index.within(ANCHORS[:50], 0).indices.tolist() == list(range(50))


def test_results_depend_on_neither_batch_nor_thread(index):
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(lambda part: index.nearest(part, 8), np.array_split(QUERIES, 77)))
    assert_same_results(map(np.concatenate, zip(*parts, strict=True)), index.nearest(QUERIES, 8))


def test_the_type_of_the_queries_makes_no_difference(index):
    assert_same_results(index.nearest(QUERIES * 1.0, 8), index.nearest(QUERIES, 8))


@pytest.mark.parametrize("method", ["exact", None])
def test_arrays_and_pickles_restore_the_index(index, method):
    original, file = EXACT if method else index, io.BytesIO()
    np.savez(file, allow_pickle=False, **original.to_arrays())
    file.seek(0)
    for copy in AnchorIndex.from_arrays(np.load(file)), pickle.loads(pickle.dumps(original)):
        assert (copy.method, copy.measured_recall) == (original.method, original.measured_recall)
        assert_array_equal(copy.anchors, ANCHORS)
        assert_same_results(copy.nearest(QUERIES, 8), original.nearest(QUERIES, 8))


def test_the_seed_decides(index):
    again = AnchorIndex(index.anchors, index.method)
    assert_same_results(again.to_arrays().values(), index.to_arrays().values())


@pytest.mark.parametrize("target", [0.5, 0.8, 0.99, 1])
def test_other_targets_with_a_sample_that_holds_anchors(target):
    index = AnchorIndex(ANCHORS, "ivf", recall=target, sample=ANCHORS[:1500], neighbours=3)
    assert target <= recall(index, 3) <= target + 0.2


def test_queries_whose_lists_are_too_short_still_get_k():
    arrays = AnchorIndex(ANCHORS, "ivf").to_arrays() | {"efforts": np.array([[500, 1]])}
    assert_same_results(
        AnchorIndex.from_arrays(arrays).nearest(QUERIES, 500), EXACT.nearest(QUERIES, 500)
    )


@pytest.mark.parametrize("method", ["ivf", "nndescent"])
@settings(derandomize=True, deadline=None, max_examples=25)
@given(count=st.integers(1, 80), levels=st.sampled_from([1, 2, 256]))
def test_tiny_and_repetitive_anchors(method, count, levels):
    anchors = np.random.default_rng(count).integers(0, levels, (count, 3), dtype=np.uint8)
    index, exact = AnchorIndex(anchors, method), AnchorIndex(anchors, "exact")
    assert index.method == method
    assert_allclose(index.nearest(anchors, count)[1], exact.nearest(anchors, count)[1])
    assert index.within(anchors, 500).nnz == count**2


@pytest.mark.parametrize(
    ("count", "width", "dtype", "expected"),
    [
        (8000, 128, np.uint8, "exact"),
        (33000, 128, np.uint8, "ivf"),
        (33000, 32, np.uint8, "exact"),
        (33000, 128, np.float32, "ivf"),
    ],
)
def test_auto_goes_by_size_and_width(count, width, dtype, expected):
    assert AnchorIndex(descriptors(count, 1, width).astype(dtype)).method == expected


def test_auto_stays_exact_where_lists_would_not_help():
    noise = np.random.default_rng(0).integers(0, 256, (33000, 128), dtype=np.uint8)
    index = AnchorIndex(noise)
    assert (index.method, index.measured_recall) == ("exact", 1)


def test_pynndescent_is_not_imported_until_asked_for():
    script = "import sys, distrep.anchors.index; sys.exit('pynndescent' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "mistake",
    [
        {"recall": 0},
        {"recall": 95},
        {"neighbours": 0},
        {"seed": -1},
        {"sample": np.zeros((5, 3))},
        {"sample": np.zeros((0, 32))},
    ],
)
def test_mistakes_are_named(mistake):
    with pytest.raises(InputError, match=next(iter(mistake))):
        AnchorIndex(ANCHORS, "ivf", **mistake)


def test_other_arrays_are_refused(index):
    for arrays in {"anchors": ANCHORS}, index.to_arrays() | {"anchors": ANCHORS[:100]}:
        with pytest.raises(InputError, match="not an index"):
            AnchorIndex.from_arrays(arrays)
