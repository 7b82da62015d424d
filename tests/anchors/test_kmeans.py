"""k-means against Lloyd's algorithm, written naively."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from distrep.anchors.kmeans import kmeans
from distrep.errors import InputError

POINTS = np.random.default_rng(0).integers(0, 256, (9000, 6), dtype=np.uint8)


def lloyd_step(points, centres):
    labels = cdist(points, centres).argmin(axis=1)
    return np.array([points[labels == label].mean(axis=0) for label in range(len(centres))])


def squared_error(points, centres):
    return cdist(points, centres, "sqeuclidean").min(axis=1).mean()


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_one_iteration_is_lloyds_step(dtype):
    points = POINTS.astype(dtype)
    expected = lloyd_step(POINTS, kmeans(points, 20, iterations=0))
    centres = kmeans(points, 20, iterations=1)
    assert centres.dtype == dtype
    assert_allclose(centres, expected.round() if dtype == np.uint8 else expected, rtol=1e-6)


def test_overshooting_beats_as_many_plain_steps():
    plain = kmeans(POINTS, 40, iterations=0)
    for _ in range(10):
        plain = lloyd_step(POINTS, plain)
    assert squared_error(POINTS, kmeans(POINTS, 40, iterations=10)) < squared_error(POINTS, plain)


def test_the_seed_decides():
    assert_array_equal(kmeans(POINTS, 8, seed=1), kmeans(POINTS, 8, seed=1))
    assert not np.array_equal(kmeans(POINTS, 8, seed=1), kmeans(POINTS, 8, seed=2))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 1000), st.integers(1, 25), st.sampled_from([np.uint8, np.float64]))
def test_centres_are_distinct_among_many_duplicates(seed, count, dtype):
    points = np.random.default_rng(seed).geometric(0.5, (200, 2)).astype(dtype)
    count = min(count, len(np.unique(points, axis=0)))
    assert len(np.unique(kmeans(points, count, seed=seed), axis=0)) == count


@pytest.mark.parametrize("points", [np.empty((0, 2)), np.ones((9, 2)), [[0.0], [-0.0]]])
def test_too_few_distinct_descriptors(points):
    with pytest.raises(InputError, match="distinct descriptors"):
        kmeans(points, 2)
