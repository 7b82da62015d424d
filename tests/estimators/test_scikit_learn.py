"""The estimators as scikit-learn and joblib use them."""

import pickle

import joblib
import numpy as np
import pytest
from making_items import made_items
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from distrep import AnchorEncoder, IntersectionSVC, LatentWindowClassifier

CLASSIFIERS = [IntersectionSVC, LatentWindowClassifier]


@parametrize_with_checks([AnchorEncoder(), IntersectionSVC(), LatentWindowClassifier()])
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classifier", CLASSIFIERS)
@pytest.mark.parametrize(
    "kind",
    [
        {"descriptors": 4},
        {"descriptors": 4, "axes": 2, "width": 32},
        {"descriptors": 30, "axes": 2, "dtype": np.uint8, "width": 128},
        {"descriptors": 30, "axes": 3, "width": 2},
        {"descriptors": 300, "width": 20},
    ],
    ids=str,
)
def test_pipelines_with_defaults_are_accurate(classifier, kind):
    items, labels = made_items(90, **kind)
    items[3] = items[70] = np.empty((0, 0))
    pipeline = make_pipeline(AnchorEncoder(), classifier()).fit(items[:60], labels[:60])
    assert pipeline.score(items[60:], labels[60:]) >= 0.9


@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_copies_give_the_same_scores(classifier):
    items, labels = made_items(24, axes=2)
    pipeline = make_pipeline(AnchorEncoder(n_anchors=50), classifier()).fit(items, labels)
    scores = pipeline.decision_function(items)
    for copy in pickle.loads(pickle.dumps(pipeline)), clone(pipeline).fit(items, labels):
        assert copy[-1].grid_ == (8, 8)
        assert np.array_equal(copy.decision_function(items), scores)


def test_the_grid_survives_cross_validation_of_ready_codes():
    items, labels = made_items(24, axes=2)
    codes = AnchorEncoder(n_anchors=50, grid=4).fit_transform(items)
    sides = cross_val_score(
        LatentWindowClassifier(), codes, labels, cv=2, scoring=lambda svm, *_: svm.grid_[0]
    )
    assert sides.tolist() == [4, 4]


@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_a_grid_search_gives_the_same_on_dask(classifier, client):
    items, labels = made_items(36, axes=2)
    pipeline = make_pipeline(AnchorEncoder(grid=2), classifier())
    search = GridSearchCV(pipeline, {"anchorencoder__n_anchors": [1, 60]}, cv=2, n_jobs=2)
    here = clone(search).set_params(n_jobs=1).fit(items, labels)
    with joblib.parallel_config("dask", client=client):
        search.fit(items, labels)
        codes = search.best_estimator_[0].set_params(n_jobs=2).transform(items)
    assert search.best_params_ == {"anchorencoder__n_anchors": 60}
    assert np.array_equal(*(each.cv_results_["mean_test_score"] for each in (search, here)))
    assert (codes != here.best_estimator_[0].transform(items)).nnz == 0
