import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse

from distrep import InputError, mixture_weights
from distrep.encoding.em import responsibilities

seeds = st.integers(0, 10_000)


def random_kernel(seed, descriptors=40, anchors=12):
    random = np.random.default_rng(seed)
    values = random.random((descriptors, anchors)) * (random.random((descriptors, anchors)) < 0.3)
    values[np.arange(descriptors), random.integers(anchors, size=descriptors)] = 1
    return np.ceil(values) if seed % 2 else values


def naive_step(kernel, weights):
    """Equation 4 of the paper."""
    shares = kernel * weights
    return (shares / shares.sum(axis=1, keepdims=True)).mean(axis=0)


def likelihood(kernel, weights):
    return np.log(kernel @ weights).mean()


def test_the_papers_toy_example():
    ball = sparse.csr_array(np.array([[1.0, 1, 0], [0, 1, 1]]))
    assert mixture_weights(ball, steps=1).tolist() == [1 / 4, 1 / 2, 1 / 4]
    assert mixture_weights(ball, steps=2) == pytest.approx([1 / 6, 2 / 3, 1 / 6])
    assert mixture_weights(ball) == pytest.approx([0, 1, 0], abs=1e-5)


@given(seeds, st.integers(0, 6))
def test_steps_follow_the_formula(seed, steps):
    kernel, expected = random_kernel(seed), np.full(12, 1 / 12)
    for _ in range(steps):
        expected = naive_step(kernel, expected)
    assert mixture_weights(sparse.csr_array(kernel), steps=steps) == pytest.approx(expected)


@settings(max_examples=15)
@given(seeds)
def test_it_reaches_a_general_optimisers_likelihood(seed):
    kernel = random_kernel(seed)
    peer = optimize.minimize(
        lambda weights: -likelihood(kernel, weights),
        np.full(12, 1 / 12),
        method="SLSQP",
        bounds=[(1e-12, 1)] * 12,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        options={"ftol": 1e-13, "maxiter": 500},
    )
    weights = mixture_weights(sparse.csr_array(kernel), tol=1e-7)
    assert weights.sum() == pytest.approx(1)
    assert likelihood(kernel, weights) == pytest.approx(-peer.fun, abs=1e-6)


@settings(max_examples=30)
@given(seeds, st.sampled_from([1e-2, 1e-6, 1e-10]))
def test_the_certificate_holds(seed, tol):
    kernel = random_kernel(seed, descriptors=60, anchors=80)
    weights = mixture_weights(kernel, tol=tol)
    assert np.log((kernel.T @ (1 / (kernel @ weights))).max() / 60) <= tol + 1e-14


def test_uncovered_descriptors_and_the_scale_of_a_row_do_not_matter():
    kernel = random_kernel(0)
    odd = np.vstack([kernel * np.logspace(-300, 300, 40)[:, np.newaxis], np.zeros((3, 12))])
    assert mixture_weights(odd, steps=3) == pytest.approx(mixture_weights(kernel, steps=3))


@pytest.mark.parametrize("descriptors", [0, 3])
def test_nothing_covered_gives_zeros(descriptors):
    assert mixture_weights(sparse.csr_array((descriptors, 4))).tolist() == [0] * 4


@pytest.mark.parametrize("value", [-1, np.nan, np.inf])
def test_impossible_kernel_values_are_refused(value):
    with pytest.raises(InputError, match="finite and not negative"):
        mixture_weights(np.array([[1, value]]))


@given(seeds, st.integers(1, 4))
def test_responsibilities_average_to_the_weights(seed, steps):
    kernel = random_kernel(seed)
    neighbours = np.tile(np.arange(12, dtype=np.int32), (40, 1))
    shares = responsibilities(np.where(kernel > 0, neighbours, -1), kernel, 12, steps, 1e-3)
    assert shares.mean(axis=0) == pytest.approx(mixture_weights(kernel, steps=steps))


@pytest.mark.parametrize("steps", [1, None])
@pytest.mark.parametrize("stray", [-1, 2])
def test_an_index_outside_the_anchors_is_refused_unless_its_value_is_zero(stray, steps):
    def kernel(value):
        return sparse.csr_array(([1.0, value, 1, 1], [0, stray, 0, 1], [0, 2, 4]), (2, 2))

    with pytest.raises(InputError, match="outside its 2 columns"):
        mixture_weights(kernel(1), steps=steps)
    expected = mixture_weights(np.array([[1, 0], [1, 1]]), steps=steps)
    assert np.allclose(mixture_weights(kernel(0), steps=steps), expected)
