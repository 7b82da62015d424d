from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from making_sets import descriptors, run
from scipy.sparse.csgraph import connected_components

from distrep.pipeline.overlaps import chains, partners


@given(st.integers(1, 30), st.integers(2, 3), st.integers(0, 1000))
def test_chains_and_partners_are_those_of_every_pair(count, axes, seed):
    random = np.random.default_rng(seed)
    extents = random.random((count, axes, 2)).cumsum(axis=2)
    extents = extents[np.argsort(extents[:, -1, 0])]
    starts, ends = extents[..., 0], extents[..., 1]
    sides = np.minimum(ends[:, None], ends) - np.maximum(starts[:, None], starts)
    sizes = (ends - starts).prod(axis=1)
    every = sides.clip(0).prod(axis=2) > np.minimum.outer(sizes, sizes) / 5

    leaders, components = chains(extents), connected_components(every)[1]
    assert np.array_equal(leaders[:, None] == leaders, components[:, None] == components)
    is_other = random.random(count) < 0.3
    found, allowed = partners(extents, is_other), every & is_other & ~is_other[:, None]
    assert np.array_equal(found >= 0, allowed.any(axis=1))
    assert allowed[found >= 0, found[found >= 0]].all()


def windows(folder, events, each):
    """Rows for one long file. Each event's windows overlap their neighbours by half."""
    values, positions = descriptors(0, 0, rows=4000)
    times = np.linspace(0, events * (each + 1), len(values))
    np.savez(folder / "long.npz", values=values, positions=np.c_[positions, times])
    return [
        {"id": f"{event}.{n}", "path": folder / "long.npz", "label": "ab"[event % 2]}
        | {"start": (start := event * (each + 1) + n), "end": start + 2}
        for event, n in product(range(events), range(each))
    ]


def test_the_windows_of_one_event_are_on_one_side(tmp_path):
    done = run(windows(tmp_path, events=16, each=4), tmp_path / "run")
    events = [each.id.partition(".")[0] for each in done.predictions]
    assert np.unique(events, return_counts=True)[1].tolist() == [4] * 4
    assert done.summary.training["items"] == 48


def test_a_class_of_one_recording_is_cut_with_gaps(tmp_path):
    rows = windows(tmp_path, events=2, each=30)
    done = run(rows, tmp_path / "run")
    tested = {each.id for each in done.predictions}
    starts = {row["start"] for row in rows if row["id"] in tested}
    apart = [row for row in rows if all(abs(row["start"] - start) > 1 for start in starts)]
    assert (len(tested), {name[0] for name in tested}) == (12, {"0", "1"})
    assert done.summary.training["items"] == len(apart) >= 44


@pytest.mark.parametrize("folds", [3, 5])
def test_every_fold_of_one_recording_a_class_has_each_class(tmp_path, folds, caplog):
    done = run(windows(tmp_path, events=2, each=30), tmp_path / "run", {"split.folds": folds})
    assert (len(done.predictions), caplog.text) == (60, "")


def test_only_the_window_at_the_edge_of_a_users_split_is_a_leak(tmp_path):
    rows = windows(tmp_path, events=2, each=8)
    rows = [row | {"split": "train" if row["id"][-1] < "5" else "test"} for row in rows]
    problems = run(rows, tmp_path / "run", until="sample").summary.problems
    assert [each.reason for each in problems] == ["0.5 is like 0.4", "1.5 is like 1.4"]
