import numpy as np
import pytest
from making_items import made_items
from scipy import sparse
from sklearn.datasets import load_digits, load_iris
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, LinearSVC

from distrep import AnchorEncoder, Described, InputError, IntersectionSVC, LatentWindowClassifier

DIGITS, LABELS = load_digits(return_X_y=True)
BOTH = pytest.mark.parametrize("classifier", [IntersectionSVC, LatentWindowClassifier])


@pytest.mark.parametrize("classes", [2, 4])
def test_the_intersection_svm_is_libsvm_on_the_naive_kernel(classes):
    rows, labels = normalize(DIGITS[:150], "l1"), LABELS[:150] % classes
    gram = np.minimum(rows[:, np.newaxis], rows[:100]).sum(axis=2)
    theirs = OneVsRestClassifier(SVC(kernel="precomputed", C=5)).fit(gram[:100], labels[:100])
    ours = IntersectionSVC(C=5, balanced=False, n_jobs=2).fit(rows[:100], labels[:100])
    np.testing.assert_allclose(
        ours.decision_function(rows), theirs.decision_function(gram), atol=0.01
    )


@pytest.mark.parametrize("norm", ["l2", None, "auto"])
def test_one_window_is_crammer_and_singer(norm):
    rows, labels = DIGITS[:200] / 32, LABELS[:200]
    theirs = LinearSVC(multi_class="crammer_singer", fit_intercept=False, tol=1e-6, max_iter=10**5)
    theirs.fit(normalize(rows) if norm == "l2" else rows, labels)
    ours = LatentWindowClassifier(C=1, balanced=False, norm=norm, gap=1e-5).fit(rows, labels)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=0.01)


@BOTH
def test_dense_and_sparse_matrices_give_one_accurate_model(classifier):
    dense = classifier().fit(DIGITS[:900:2], LABELS[:900:2])
    assert dense.score(DIGITS[1:900:2], LABELS[1:900:2]) > 0.93
    # Each entry twice, at half its value.
    halves = sparse.hstack([sparse.csr_matrix(DIGITS[:900:2] / 2)] * 2, format="csr")
    twice = sparse.csr_matrix((halves.data, halves.indices % 64, halves.indptr), dtype="f4")
    scores = classifier().fit(twice, LABELS[:900:2]).decision_function(twice)
    assert np.array_equal(scores, dense.decision_function(DIGITS[:900:2]))
    assert twice.nnz == halves.nnz


@BOTH
def test_defaults_suit_both_measurements_and_histograms(classifier):
    for rows, labels in load_iris(return_X_y=True), (normalize(DIGITS[:900], "l1"), LABELS[:900]):
        assert classifier().fit(rows[::2], labels[::2]).score(rows[1::2], labels[1::2]) > 0.92


@BOTH
def test_c_is_chosen_and_probabilities_are_calibrated(classifier):
    rows = normalize(DIGITS[:900], "l1")
    assert not hasattr(classifier(), "predict_proba")
    svm = classifier(C=[1e-4, 30], calibrate=True).fit(rows[::2], LABELS[:900:2])
    chances = svm.predict_proba(rows[1::2])
    assert svm.C_ == 30
    right = chances.argmax(axis=1) == LABELS[1:900:2]
    assert chances.max(axis=1).mean() == pytest.approx(right.mean(), abs=0.05)


def test_boxes_are_on_the_objects_and_in_pixels():
    random, items, labels = np.random.default_rng(0), [], np.arange(90) % 3
    positions = np.mgrid[1000:1160:10, 0:160:10].reshape(2, -1).T
    corners = random.integers(0, 11, (90, 2)) * 10 + [1000, 0]
    for label, corner in zip(labels, corners, strict=True):
        inside = ((corner <= positions) & (positions < corner + 60)).all(axis=1)
        values = random.normal(size=(256, 4)) + 4 * np.outer(inside, np.eye(4)[label])
        items.append(Described(values, positions))
    codes = AnchorEncoder(n_anchors=200).fit(items[:60]).transform(items)
    svm = LatentWindowClassifier().fit(codes[:60], labels[:60])
    boxes = svm.predict_boxes(codes[60:])
    assert svm.score(codes[60:], labels[60:]) == 1
    assert np.abs(boxes[:, :2] + boxes[:, 2:] / 2 - (corners[60:] + 25)).mean() < 10
    assert boxes[:, 2:].mean() < 100


@BOTH
def test_a_grid_can_be_given_to_codes_that_have_lost_theirs(classifier):
    items, labels = made_items(12, axes=2)
    codes = AnchorEncoder(n_anchors=20, grid=4).fit_transform(items)
    given = classifier(grid=4).fit(codes.toarray(), labels)
    expected = classifier().fit(codes.copy().astype(float), labels).decision_function(codes)
    assert np.array_equal(given.decision_function(codes), expected)
    assert codes[:, :32].grid is None
    with pytest.raises(InputError, match=r"a grid of \(4, 4\)"):
        classifier(grid=2).fit(codes, labels)
    with pytest.raises(InputError, match="cannot be divided"):
        classifier(grid=3).fit(codes.toarray(), labels)


def test_windows_without_a_norm_are_refused():
    with pytest.raises(InputError, match="need a norm"):
        LatentWindowClassifier(grid=4, norm=None).fit(DIGITS[:20], LABELS[:20])


@pytest.mark.parametrize("classifier", [LatentWindowClassifier, IntersectionSVC])
def test_a_column_named_grid_is_only_a_feature(classifier):
    X, y = load_iris(return_X_y=True, as_frame=True)
    named = X.set_axis(["grid", "extents", "c", "d"], axis=1)
    assert np.array_equal(
        classifier().fit(named, y).predict(named), classifier().fit(X, y).predict(X)
    )
