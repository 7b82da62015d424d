from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from naive import as_codes, random_cells, window_features, window_scores

from distrep.errors import InputError
from distrep.learning.lanes import Weights
from distrep.learning.linear import LinearClassifier
from distrep.learning.search import Searcher
from distrep.learning.windows import WindowSpace
from distrep.settings import Train

KINDS = ["pyramid", "crop", "split", "crop-uni-split", "crop-split"]


def windows_of(space):
    boxes = space.tables.boxes[space.tables.regions[:, space.tables.context :]].tolist()
    return [tuple(tuple(map(tuple, box)) for box in window) for window in boxes]


@pytest.mark.parametrize(
    ("grid", "kind", "min_side", "windows", "regions"),
    [
        ((8, 8), "crop", 1, 1296, 1),
        ((8, 8), "split", 1, 49, 5),
        ((8, 8), "crop-uni-split", 1, 784, 5),
        ((8, 8), "crop-split", 1, 7056, 5),
        ((1, 1, 6), "crop", 1, 21, 1),
        ((1, 1, 6), "split", 1, 5, 3),
        ((2, 2, 4), "crop-split", 1, 90, 3),
    ],
)
def test_sizes_of_the_spaces(grid, kind, min_side, windows, regions):
    space = WindowSpace(grid=grid, kind=kind, levels=0, min_side=min_side)
    assert space.tables.regions.shape == (windows, regions)
    assert len(set(windows_of(space))) == windows


def test_crop_split_is_every_box_with_every_point_inside_it():
    expected = set()
    for (x0, x, x1), (y0, y, y1) in product(combinations(range(5), 3), combinations(range(4), 3)):
        parts = product([(x0, x), (x, x1)], [(y0, y), (y, y1)])
        expected.add((((x0, x1), (y0, y1)), *parts))
    assert set(windows_of(WindowSpace(grid=(4, 3), kind="crop-split"))) == expected


def test_uniform_parts_are_equal_and_cover_their_box():
    for whole, *parts in windows_of(WindowSpace(grid=(5, 4), kind="crop-uni-split")):
        assert len({tuple(np.diff(part).ravel()) for part in parts}) == 1
        assert np.array_equal(np.min(parts, axis=0)[:, 0], np.array(whole)[:, 0])
        assert np.array_equal(np.max(parts, axis=0)[:, 1], np.array(whole)[:, 1])


def test_crops_grow_from_the_whole_and_splits_from_the_centre():
    crops = WindowSpace(grid=(8, 8), kind="crop", min_side=2, growth=3)
    shortest = [np.diff(window[0]).min() for window in windows_of(crops)]
    assert [min(shortest[:end]) for end in crops.tables.stage_ends] == [8, 6, 4, 2]
    splits = WindowSpace(grid=(8, 8), kind="split", growth=3)
    assert splits.tables.stage_ends.tolist() == [1, 9, 25, 49]
    assert windows_of(splits)[0][1] == ((0, 4), (0, 4))


@pytest.mark.parametrize("kind", KINDS)
def test_a_feature_vector_has_unit_length(kind):
    cells = np.random.default_rng(0).random((16, 5, 1))
    features = window_features(cells, WindowSpace(grid=(4, 4), kind=kind, levels=3))
    assert np.allclose(np.square(features).sum(axis=(1, 2)), 1)


def test_a_grid_of_one_cell_has_one_window_and_one_region():
    assert WindowSpace.of(Train(), (1, 1)).tables.regions.shape == (1, 1)


def test_too_many_windows_are_refused():
    with pytest.raises(InputError, match="coarser grid"):
        WindowSpace(grid=(8, 8, 16), kind="crop-split")


spaces = st.builds(
    WindowSpace,
    grid=st.sampled_from([(4, 4), (3, 5), (2, 1), (1, 1, 6), (2, 2, 4), (2, 3, 3), (5, 1, 7)]),
    kind=st.sampled_from(KINDS),
    levels=st.integers(1, 3),
    min_side=st.integers(1, 3),
    growth=st.integers(1, 3),
    norm=st.sampled_from(["l2", "l1"]),
)
problems = {
    "space": spaces,
    "classes": st.sampled_from([2, 5, 19]),
    "width": st.sampled_from([1, 3]),
    "dtype": st.sampled_from([np.int8, np.float32]),
    "seed": st.integers(0, 1000),
}


def problem(space, classes, width, dtype, seed):
    random = np.random.default_rng(seed)
    dense = random_cells(random, 4, space.cells, width=width, dtype=dtype)
    dense[0] = 0
    dense[1, : space.cells // 2] = 0
    weights = random.normal(size=(classes, len(space.tables.gains), 12 * width))
    return dense, weights.astype(np.float32), random


@settings(max_examples=60)
@given(**problems)
def test_search_equals_brute_force(space, classes, width, dtype, seed):
    dense, weights, _ = problem(space, classes, width, dtype, seed)
    expected = window_scores(dense, space, weights)
    scores, windows = Searcher(as_codes(dense), space).best_windows(Weights(weights))
    assert np.allclose(scores, expected.max(axis=2), atol=1e-4)
    at_found = np.take_along_axis(expected, windows[..., np.newaxis], axis=2)[..., 0]
    assert np.allclose(at_found, scores, atol=1e-4)
    assert not windows[0].any(), "ties go to the first window"


@settings(max_examples=30)
@given(**problems)
def test_loss_augmented_inference_equals_brute_force(space, classes, width, dtype, seed):
    dense, weights, random = problem(space, classes, width, dtype, seed)
    count = random.choice(space.tables.stage_ends)
    labels, imputed = random.integers(classes, size=4), random.integers(count, size=4)
    searcher = Searcher(as_codes(dense), space)
    found = searcher.loss_augmented(Weights(weights), count, labels, imputed)

    scores, items = window_scores(dense, space, weights)[:, :, :count], np.arange(4)
    augmented = scores + (np.arange(classes) != labels[:, np.newaxis])[..., np.newaxis]
    highest = -np.sort(-augmented.max(axis=2))[:, :16]
    assert np.allclose(-np.sort(-found.values), highest, atol=1e-4)
    assert np.array_equal(found.values[:, 0], found.values.max(axis=1))
    at_found = augmented[items[:, None], found.classes, found.windows]
    assert np.allclose(at_found, found.values, atol=1e-4)
    assert np.allclose(found.imputed_scores, scores[items, labels, imputed], atol=1e-4)
    assert np.allclose(found.best_scores, scores[items, labels].max(axis=1), atol=1e-4)


@settings(max_examples=30)
@given(**problems)
def test_box_rows_are_the_features_that_search_scores(space, classes, width, dtype, seed):
    dense, _, random = problem(space, classes, width, dtype, seed)
    window = random.integers(len(space.tables.regions))
    boxes = space.tables.regions[window].astype(np.int64)
    sums, scales = Searcher(as_codes(dense), space).box_rows(np.full(len(boxes), 1), boxes)
    features = sums.to_scipy().toarray() * (scales * space.tables.gains)[:, np.newaxis]
    assert np.allclose(features, window_features(dense[1], space)[window], atol=1e-5)


@settings(max_examples=30)
@given(**problems)
def test_heat_adds_up_to_the_score_and_boxes_lie_inside(space, classes, width, dtype, seed):
    dense, weights, _ = problem(space, classes, width, dtype, seed)
    scores, boxes, heat = LinearClassifier(space, weights).decide(as_codes(dense))
    assert np.allclose(heat.sum(axis=1), scores.max(axis=1), atol=1e-4)
    assert (boxes[..., 0] >= 0).all()
    assert (boxes[..., 0] < boxes[..., 1]).all()
    assert (boxes[..., 1] <= 1).all()
