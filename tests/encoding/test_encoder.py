import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist, pdist

from distrep import InputError
from distrep.anchors.reservoir import Reservoir
from distrep.encoding.codes import Codes
from distrep.encoding.encoder import Encoder, fit_encoder
from distrep.settings import Anchors, Encode

PLAIN = {"dimensions": 0, "whiten": 0, "power": 1}


def descriptors(seed, count, width=16):
    return np.random.default_rng(seed).integers(0, 256, (count, width), dtype=np.uint8)


def fitted(anchors, survey=None, **changes):
    survey = descriptors(9, 3000) if survey is None else survey
    return fit_encoder(anchors, survey, 2, Anchors(), Encode(**PLAIN | changes), seed=0)


def dense(codes):
    return codes.to_scipy().toarray()


def naive_responsibilities(values, anchors, kernel, steps):
    distances = cdist(values, anchors)
    ranks = np.argsort(np.argsort(distances, axis=1, kind="stable"), axis=1)
    near = (ranks < kernel.neighbours) & (distances <= kernel.radius)
    gaussian = near * np.exp(-(distances**2) / (2 * kernel.bandwidth**2))
    weights = np.ones(len(anchors))
    for _ in range(steps):
        shares = gaussian * weights
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
        weights = shares.sum(axis=0)
    return shares


@settings(max_examples=40)
@given(
    kernel=st.sampled_from(["hard", "ball", "gaussian", "truncated-gaussian"]),
    pooling=st.sampled_from(["weights", "residuals"]),
    steps=st.integers(1, 3),
    grid=st.integers(1, 3),
    seed=st.integers(0, 100),
)
def test_codes_follow_the_formulas(kernel, pooling, steps, grid, seed):
    anchors, values = descriptors(seed, 30), descriptors(seed + 1, 80)
    places = np.random.default_rng(seed).random((80, 2)).astype(np.float32)
    encoder = fitted(anchors, kernel=kernel, pooling=pooling, steps=steps, grid=grid, coverage=0.7)
    encoded = encoder(values, places)

    shares = naive_responsibilities(values, anchors, encoder.kernel, steps)
    in_cell = (places * grid).astype(int) @ (1, grid) == np.arange(grid * grid)[:, np.newaxis]
    expected = in_cell @ shares
    if pooling == "residuals":
        differences = values[:, np.newaxis] - encoder.means
        expected = np.einsum("cp,pa,pad->cad", in_cell, shares, differences).reshape(grid**2, -1)
    assert np.allclose(dense(encoded.codes), expected, atol=1e-3)
    assert encoded.uncovered == (shares.sum(axis=1) == 0).sum()


def test_square_roots_are_stored_as_bytes_up_to_scale():
    anchors, values, places = descriptors(0, 30), descriptors(1, 500), np.zeros((500, 2), "f4")
    exact = dense(fitted(anchors, pooling="residuals")(values, places).codes)
    codes = fitted(anchors, pooling="residuals", power=0.5)(values, places).codes
    roots = np.sign(exact) * np.sqrt(np.abs(exact))
    assert codes.values.dtype == np.int8
    assert np.abs(dense(codes) - roots * 127 / np.abs(roots).max()).max() <= 0.501


def test_the_radius_covers_the_share_asked_for_and_the_cut_off_are_counted():
    anchors, fresh = descriptors(0, 200), descriptors(1, 4000)
    encoder = fitted(anchors, kernel="ball", coverage=0.8, neighbours=3)
    encoded = encoder(fresh, np.empty((4000, 0)))
    assert encoded.uncovered / 4000 == pytest.approx(0.2, abs=0.03)
    assert (
        encoded.cut_off == ((cdist(fresh, anchors) <= encoder.kernel.radius).sum(1) > 3).sum() > 0
    )


def test_the_papers_radius_is_the_mean_distance():
    survey = descriptors(9, 500)
    encoder = fitted(descriptors(0, 30), survey, kernel="ball", radius="mean-distance")
    assert encoder.kernel.radius == pytest.approx(pdist(survey).mean())


def test_a_descriptor_does_not_find_the_anchor_that_it_became():
    training = descriptors(0, 40)
    sampled = Reservoir.of(np.vstack([training, training[:1]]), 40, "salt")
    encoder = fitted(sampled, kernel="hard")
    twice, once = (dense(encoder(training[n : n + 1], np.empty((1, 0))).codes) for n in (0, 1))
    distances = cdist(training[:2], sampled.descriptors)
    assert twice.argmax() == distances[0].argmin(), "a copy of it would be an anchor anyway"
    assert once.argmax() == distances[1].argsort()[1]


def test_anchors_among_the_survey_do_not_shrink_the_radius():
    training = descriptors(0, 1000)
    sampled = Reservoir.of(training, 1000, "salt")
    own, fresh = (fitted(sampled, survey, kernel="ball").kernel for survey in (training, None))
    assert own.radius == pytest.approx(fresh.radius, rel=0.03)


def test_floats_reach_the_integer_search_and_keep_their_units():
    random = np.random.default_rng(0)
    points = (1e4 + 0.01 * random.normal(size=(3000, 20)) * np.linspace(1, 3, 20)).astype("f4")
    encoder = fitted(points[:50], points[50:], kernel="ball", radius=0.1, neighbours=50)
    assert encoder.index.anchors.dtype == np.uint8
    reached = encoder.kernel.neighbourhoods(encoder.index, encoder.lone, encoder.projection(points))
    expected = (cdist(points, points[:50]) <= 0.1).sum()
    assert (reached.anchors >= 0).sum() == pytest.approx(expected, rel=0.02)


def test_projection_is_pca_with_half_whitening():
    random = np.random.default_rng(0)
    spreads = np.r_[16, 4, 1, np.full(17, 0.1)]
    turn = np.linalg.qr(random.normal(size=(20, 20)))[0]
    points = ((random.normal(size=(5000, 20)) * spreads) @ turn).astype(np.float32)
    projected = fitted(points[:9], points, dimensions=3, whiten=0.5).projection(points)
    assert projected.std(axis=0) / projected[:, 0].std() == pytest.approx([1, 0.5, 0.25], rel=0.05)
    assert np.abs(np.corrcoef(projected.T) - np.eye(3)).max() < 0.01


def test_an_encoder_survives_being_stored():
    encoder = fitted(descriptors(0, 30), dimensions=8, pooling="residuals", power=0.5)
    restored = Encoder.from_arrays(encoder.settings, encoder.to_arrays())
    item = descriptors(1, 50), np.random.default_rng(0).random((50, 2)).astype(np.float32)
    assert np.array_equal(dense(restored(*item).codes), dense(encoder(*item).codes))


def test_a_codebook_of_another_width_is_refused():
    with pytest.raises(InputError, match="8 columns, but the descriptors 16"):
        fitted(descriptors(0, 30, width=8))


@given(st.integers(0, 100), st.lists(st.integers(0, 4), max_size=8))
def test_codes_go_through_scipy_and_are_taken_by_item(seed, items):
    random = np.random.default_rng(seed)
    matrix = (random.random((5, 12)) * (random.random((5, 12)) < 0.4)).astype(np.float32)
    codes = Codes.join([Codes.from_scipy(sparse.csr_array(m), 3) for m in np.split(matrix, [2])])
    assert np.array_equal(codes.take(np.array(items, int), 3).to_scipy(3).toarray(), matrix[items])


@pytest.mark.parametrize("outlier", [1e6, 1e20])
def test_a_few_wild_values_do_not_flatten_the_other_descriptors(outlier):
    points = np.random.default_rng(0).normal(size=(1000, 20)).astype(np.float32)
    points[[3, 500], 7] = outlier
    projected = fitted(points[:9], points).projection(points)
    assert projected.std(axis=0).min() > 20
