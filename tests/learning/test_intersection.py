import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import distrep
from distrep.encoding.codes import Codes
from distrep.learning.intersection import (
    MAX_ITEMS,
    IntersectionClassifier,
    intersection_gram,
    pyramid_histograms,
)
from distrep.learning.windows import WindowSpace


def histograms(rows, width, density, seed=0):
    return sparse.random_array((rows, width), density=density, format="csr", dtype="f4", rng=seed)


def naive_gram(rows, others):
    others = others.toarray().astype(float)
    return np.array([np.minimum(row, others).sum(axis=1) for row in rows.toarray()])


@given(
    rows=st.sampled_from([1, 15, 17, 129]),
    others=st.integers(1, 5),
    width=st.sampled_from([1, 64, 1023, 1025, 17_000]),
    density=st.sampled_from([0, 0.001, 0.05]),
)
def test_the_kernel_is_the_sum_of_minima(rows, others, width, density):
    some, others = histograms(rows, width, density), histograms(others, width, 0.6, seed=1)
    gram = intersection_gram(some, others.tocsc())
    np.testing.assert_allclose(gram, naive_gram(some, others), rtol=2e-6)


def test_a_pair_has_one_value_in_any_block_and_either_way_round():
    items = histograms(150, 5000, 0.2)
    gram = intersection_gram(items, items.tocsc())
    assert np.array_equal(gram, gram.T)
    assert np.array_equal(intersection_gram(items[140:143], items[3:9].tocsc()), gram[140:143, 3:9])


def test_pyramids_are_weighted_as_lazebnik_weights_them():
    cells = np.random.default_rng(0).integers(0, 3, (3, 4, 4, 5))  # items, y, x, anchors
    cells[1] = 0
    levels = [
        weight * cells.reshape(3, n, 4 // n, n, 4 // n, 5).sum((2, 4)).swapaxes(1, 2).reshape(3, -1)
        for n, weight in ((1, 1 / 4), (2, 1 / 4), (4, 1 / 2))
    ]
    expected = np.hstack(levels) / np.maximum(cells.sum((1, 2, 3)), 1)[:, np.newaxis]
    codes = Codes.from_scipy(sparse.csr_array(cells.reshape(3, -1)), 16)
    found = pyramid_histograms(codes, WindowSpace(grid=(4, 4), levels=3))
    np.testing.assert_allclose(found.toarray(), expected, rtol=1e-6)


def test_a_stored_classifier_scores_by_the_formula():
    space, random = WindowSpace(grid=(2, 2), levels=2), np.random.default_rng(0)
    codes = Codes.from_scipy(histograms(140, 4 * 30, 0.3), 4)
    rows = pyramid_histograms(codes, space)
    coefficients, intercepts = random.normal(size=(7, 3)), random.normal(size=3)
    arrays = IntersectionClassifier(space, rows[:7].tocsc(), coefficients, intercepts).to_arrays()
    scores = IntersectionClassifier.from_arrays(space, arrays).decide(codes).scores
    expected = naive_gram(rows, rows[:7]) @ coefficients + intercepts
    np.testing.assert_allclose(scores, expected, atol=1e-5)


def test_blocks_on_a_cluster_give_the_same_model(tmp_path, client):
    random, source = np.random.default_rng(0), []
    for number in range(400):
        np.save(path := tmp_path / f"{number}.npy", random.normal(number % 2, 1, (10, 4)))
        source.append((path, "ab"[number % 2]))
    here = distrep.run(source, tmp_path / "here", "likelihood", workers=0, until="predict")
    there = distrep.run(
        source[::-1], tmp_path / "there", "likelihood", client=client, until="train"
    )
    assert here.summary.stages["encode"].partitions_computed >= 3
    assert here.mean_class_accuracy > 0.95
    assert here.model_digest == there.model_digest


def test_too_many_items_are_refused_before_any_is_read(tmp_path):
    source = [(tmp_path / f"{number}.jpg", "ab"[number % 2]) for number in range(MAX_ITEMS + 1)]
    with pytest.raises(distrep.InputError, match=r"train\.classifier=linear"):
        distrep.run(source, tmp_path / "run", "likelihood", settings={"split.test_share": 0})
    assert not (tmp_path / "run").exists()
