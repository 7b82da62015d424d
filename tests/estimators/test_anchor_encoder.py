import numpy as np
import pytest
from making_items import made_items
from scipy.spatial.distance import cdist
from sklearn.svm import LinearSVC

import distrep
from distrep import AnchorEncoder, Described, InputError, LatentWindowClassifier

AS_GIVEN = {"dimensions": 0, "whiten": 0, "power": 1}


def same(some, others):
    return some.shape == others.shape and (some != others).nnz == 0


def test_hard_assignment_to_a_codebook_is_a_histogram_for_each_cell():
    items, _ = made_items(5, axes=2, dtype=np.uint8, width=32)
    codebook = np.concatenate([item.values[:2] for item in items])
    encoder = AnchorEncoder(anchors=codebook, kernel="hard", grid=2, **AS_GIVEN)
    codes = encoder.fit_transform([(*item, (100, 100)) for item in items])
    for (values, positions), row in zip(items, codes.toarray(), strict=True):
        cells = (positions // 50).astype(int) @ [1, 2]
        columns = 10 * cells + cdist(values, codebook).argmin(axis=1)
        np.testing.assert_allclose(row, np.bincount(columns, minlength=40) / len(values), rtol=1e-5)


@pytest.mark.parametrize("steps", [1, 3])
def test_rows_are_the_weights_of_em(steps):
    random = np.random.default_rng(0)
    codebook, values = random.normal(size=(6, 3)), random.normal(size=(40, 3))
    encoder = AnchorEncoder(anchors=codebook, neighbours=6, bandwidth=0.7, steps=steps, **AS_GIVEN)
    kernel, weights = np.exp(-cdist(values, codebook, "sqeuclidean") / 2 / 0.7**2), np.ones(6)
    for _ in range(steps):
        weights *= (kernel / (kernel @ weights)[:, np.newaxis]).mean(axis=0)
    np.testing.assert_allclose(encoder.fit_transform([values]).toarray()[0], weights, rtol=1e-4)


@pytest.mark.parametrize("pooling", ["weights", "residuals"])
def test_rows_have_unit_length_and_suit_any_classifier(pooling):
    items, labels = made_items(30)
    encoder = AnchorEncoder(n_anchors=40, pooling=pooling)
    codes = encoder.fit_transform([*items, []])
    np.testing.assert_allclose(np.linalg.norm(codes.toarray(), axis=1), [1] * 30 + [0], rtol=1e-5)
    assert codes.shape[1] == len(encoder.get_feature_names_out())
    assert LinearSVC().fit(codes[:30], labels).score(codes[:30], labels) == 1


def test_neither_jobs_nor_order_nor_container_changes_a_code():
    items, _ = made_items(20, width=24)
    codes = AnchorEncoder(n_anchors=70).fit_transform(items)
    assert same(AnchorEncoder(n_anchors=70, n_jobs=2).fit(items[::-1]).transform(items), codes)
    for others in (
        np.array(items, object),
        (item.tolist() for item in items),
        [Described(item, np.empty((len(item), 0))) for item in items],
    ):
        assert same(AnchorEncoder(n_anchors=70).fit_transform(others), codes)


def test_anchors_are_distinct_training_descriptors():
    items, _ = made_items(10)
    rows = {row.tobytes() for row in np.concatenate(items).astype(np.float32)}
    anchors = AnchorEncoder(fraction=0.25).fit(items + items).anchors_
    assert len(rows & {row.tobytes() for row in anchors}) == len(anchors) == round(len(rows) / 2)


def test_the_estimators_find_what_a_run_finds(tmp_path):
    items, labels = made_items(30, axes=2, width=20)
    source = []
    for number, (values, positions) in enumerate(items):
        np.savez(path := tmp_path / f"{number}.npz", values=values, positions=positions)
        source.append({"path": path, "label": labels[number], "split": "train"})
    settings = {"anchors.count": 40, "train.gap": 1e-4, "train.windows": "pyramid"}
    run = distrep.run(source, tmp_path / "run", settings=settings, workers=0, until="train")
    codes = AnchorEncoder(n_anchors=40).fit_transform(items)
    scores = LatentWindowClassifier(gap=1e-4, windows="pyramid").fit(codes, labels)
    expected = [each.score for each in run.model.predict([row["path"] for row in source])]
    np.testing.assert_allclose(scores.decision_function(codes).max(axis=1), expected, atol=0.02)


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([np.ones((2, 3)), np.ones((2, 4))], "item 1: its descriptors have 4 dimensions"),
        ([np.ones((2, 3)), (np.ones((2, 3)), np.ones((2, 2)))], "item 1: .* x and y"),
        ([np.ones((2, 3)), np.full((2, 3), np.nan)], "item 1: the values hold NaN"),
        ([(np.ones((2, 3)), np.ones((5, 2)))], "item 0: the positions have shape"),
        ([np.ones((2, 3)), np.ones(3)], "item 1: the values have shape"),
        ([np.ones((2, 3)), "cat.jpg"], "item 1: it must be values"),
        ([np.empty((0, 3))], "no item has any descriptors"),
    ],
)
def test_a_wrong_item_is_named(items, message):
    with pytest.raises(InputError, match=message):
        AnchorEncoder().fit(items)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_anchors": 0}, "AnchorEncoder: n_anchors cannot be 0"),
        ({"kernel": "box"}, "kernel cannot be 'box': it takes"),
        ({"anchors": np.ones((4, 5))}, "the codebook has 5 columns"),
    ],
)
def test_a_wrong_parameter_is_named(parameters, message):
    with pytest.raises(InputError, match=message):
        AnchorEncoder(**parameters).fit([np.eye(3)])


def test_a_dictionarys_values_are_items_and_none_is_an_empty_one():
    random = np.random.default_rng(0)
    by_path = {"a": random.random((30, 8)), "blank": None, "b": random.random((20, 8))}
    codes = AnchorEncoder(n_anchors=8).fit_transform(by_path.values())
    assert (np.diff(codes.indptr) > 0).tolist() == [True, False, True]
