import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from making_sets import descriptors, run
from scipy.sparse.csgraph import connected_components

from distrep.pipeline.overlaps import links


@given(st.integers(1, 30), st.integers(2, 3), st.integers(0, 1000))
def test_links_join_what_every_overlapping_pair_would(count, axes, seed):
    extents = np.random.default_rng(seed).random((count, axes, 2)).cumsum(axis=2)
    extents = extents[np.argsort(extents[:, -1, 0])]
    starts, ends = extents[..., 0], extents[..., 1]
    sides = np.minimum(ends[:, None], ends) - np.maximum(starts[:, None], starts)
    sizes = (ends - starts).prod(axis=1)
    every = sides.clip(0).prod(axis=2) > np.minimum.outer(sizes, sizes) / 5
    linked = np.zeros((count, count), bool)
    linked[tuple(links(extents).T)] = True
    assert not (linked & ~every).any()
    assert connected_components(linked, directed=False)[0] == connected_components(every)[0]


def test_sliding_windows_of_one_event_are_on_one_side(tmp_path):
    values, positions = descriptors(0, 0, rows=4000)
    times = np.linspace(0, 160, len(values))
    np.savez(tmp_path / "long.npz", values=values, positions=np.c_[positions, times])
    rows = [
        {"id": f"{event}.{n}", "path": tmp_path / "long.npz", "label": "ab"[event % 2]}
        | {"start": 10 * event + 2 * n, "end": 10 * event + 2 * n + 4.5}
        for event, n in np.ndindex(16, 4)
    ]
    tested = [each.id.partition(".")[0] for each in run(rows, tmp_path / "run").predictions]
    assert np.unique(tested, return_counts=True)[1].tolist() == [4] * 4
