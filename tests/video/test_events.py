"""Tubes, sightings and matching, on points that are placed by hand."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from distrep.events.habits import STEP, Footprint, Frame, fit_habits, footprint
from distrep.events.matching import Occurrence, match
from distrep.events.sightings import Sighting, best_path, merged, sightings
from distrep.events.tubes import find_tubes

BODY = np.array(list(product(range(-8, 9, 4), range(-24, 25, 4))))


def walkers(*paths):
    """Each path gives a body's centre by step. Also returns whose each point is."""
    rows = [
        (*place, step * STEP, number)
        for number, path in enumerate(paths)
        for step, centre in path.items()
        for place in BODY + centre
    ]
    table = np.array(sorted(rows, key=lambda row: row[2]), np.float32)
    return table[:, :3], table[:, 3]


def habits():
    prints, frames = [Footprint(2, 16, 48, 60)] * 2, [Frame(100, 80, "whole")] * 2
    return fit_habits(prints, frames, np.arange(2), [1.0, 1.0], None)


def test_two_who_cross_keep_their_own_tubes():
    positions, whose = walkers(
        {step: (100 + 8 * step, 100) for step in range(30)},
        {step: (340 - 8 * step, 110) for step in range(30)},
    )
    tubes = find_tubes(positions, actor=50)
    assert [(tube.first, len(tube.rows)) for tube in tubes] == [(0, 30), (0, 30)]
    for tube in tubes:
        assert set(whose[tube.rows[0]]) == set(whose[tube.rows[-1]])
        assert len(tube.rows[-1]) == len(BODY)


@pytest.mark.parametrize(("pause", "lengths"), [(3, [23]), (8, [10, 10])])
def test_a_tube_outlives_only_a_short_pause(pause, lengths):
    steps = [*range(10), *range(10 + pause, 20 + pause)]
    positions, _ = walkers(dict.fromkeys(steps, (100, 100)))
    assert [len(tube.rows) for tube in find_tubes(positions, actor=50)] == lengths


def test_two_hands_are_one_actor():
    hands = [(x + dx, 50, step * STEP) for step in range(12) for x in (100, 140) for dx in (0, 4)]
    assert len(find_tubes(np.array(hands, np.float32), actor=50)) == 1
    assert len(find_tubes(np.array(hands, np.float32), actor=30)) == 2


def test_no_points_make_no_tubes():
    assert find_tubes(np.empty((0, 3), np.float32), actor=50) == []


def test_a_tube_is_cut_where_its_class_changes():
    positions, _ = walkers(dict.fromkeys(range(5, 65), (100, 100)))

    def score(rows, centres):
        assert np.allclose(centres, 100)
        late = np.mean(positions[rows, 2] >= 35 * STEP)
        return 2 * np.array([1 - late, late])

    (tube,) = find_tubes(positions, actor=50)
    first, second = sightings(tube, score, habits())
    assert (first.label, first.first, second.label, second.stop) == (0, 5, 1, 65)
    assert first.stop == second.first == pytest.approx(35, abs=3)


@given(arrays(float, (5, 3), elements=st.integers(-4, 4)), st.integers(0, 6))
def test_the_best_path_is_the_best_of_all(scores, price):
    def worth(path):
        return scores[np.arange(5), path].sum() - price * np.count_nonzero(np.diff(path))

    assert worth(best_path(scores, price)) == max(map(worth, product(range(3), repeat=5)))


def sighting(label, first, stop, left, score=1.0):
    ones = np.ones(stop - first)
    return Sighting(label, first, np.outer(ones, [left, 0, left + 20, 40]), 9 * ones, score * ones)


def test_only_overlaps_within_a_class_are_merged():
    found = [
        sighting(0, 0, 10, 0),
        sighting(1, 2, 12, 0),
        sighting(0, 3, 9, 100),
        sighting(0, 10, 20, 5, score=0.5),
        sighting(0, 22, 30, 5),
    ]
    assert sorted((e.label, e.first, e.stop, e.score) for e in merged(found)) == [
        (0, 0, 20, 0.75),
        (0, 3, 9, 1),
        (0, 22, 30, 1),
        (1, 2, 12, 1),
    ]


def test_habits_come_from_events_and_not_from_background():
    positions, _ = walkers({step: (100 + 8 * step, 100) for step in range(10, 35)})
    assert footprint(positions) == (4.0, 16, 48, len(BODY))
    prints = [Footprint(1, 16, 48, 60), Footprint(4, 16, 48, 60), Footprint(90, 700, 700, 9)]
    frames = [Frame(30, 60, "track"), Frame(120, 90, "region"), Frame(1280, 720, "whole")]
    found = fit_habits(prints, frames, np.arange(3), [1.0, 1.0, 1.0], background=2)
    assert found.actor == 48
    assert found.windows == (1.3, 2.19, 3.7)
    assert [(each.box, each.region) for each in found.classes[:2]] == [
        ((30, 60), (0, 0)),
        ((24, 36), (120, 90)),
    ]


def event(start, end, x=0, side=100, label="a", score=0.0):
    return Occurrence(label, start, end, np.array([[0, x, 0, side, side]], float).T, score)


@pytest.mark.parametrize(
    ("found", "virat", "strict"),
    [
        (event(10, 20), True, True),
        (event(10, 20, label="b"), False, False),
        (event(10, 15), True, True),
        (event(10, 14.9), True, False),
        (event(10, 10.9), False, False),
        (event(0, 101), False, False),
        (event(10, 20, x=89), True, False),
        (event(10, 20, x=91), False, False),
        (event(10, 20, side=32), True, True),
        (event(10, 20, side=31), False, False),
        (Occurrence("a", 10, 20), True, True),
    ],
)
def test_the_matching_rules(found, virat, strict):
    for rule, expected in ("virat", virat), ("strict", strict):
        right, seen = match([found], [event(10, 20)], rule)
        assert right.tolist() == seen.tolist() == [expected]


def test_only_the_strict_rule_counts_a_repeat_as_false():
    found = [event(10, 18, score=0.5), event(11, 20, score=0.9)]
    assert match(found, [event(10, 20)], "virat")[0].tolist() == [True, True]
    assert match(found, [event(10, 20)], "strict")[0].tolist() == [False, True]


def test_boxes_are_compared_moment_by_moment():
    rightwards = np.array([[0, 0, 0, 10, 10], [10, 500, 0, 10, 10]], float).T
    leftwards = np.array([[0, 500, 0, 10, 10], [10, 0, 0, 10, 10]], float).T
    one, other = (Occurrence("a", 0, 10, track) for track in (rightwards, leftwards))
    assert match([one, other], [one], "virat")[0].tolist() == [True, False]
