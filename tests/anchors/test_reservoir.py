from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from distrep.anchors.reservoir import Reservoir


@given(
    rows=st.lists(st.integers(0, 40), max_size=120),
    cuts=st.lists(st.integers(0, 120), max_size=6),
    size=st.integers(1, 50),
    width=st.sampled_from([1, 8, 13]),
    dtype=st.sampled_from([np.uint8, np.float32]),
    random=st.randoms(),
)
def test_any_partitioning_in_any_order_gives_one_sample(rows, cuts, size, width, dtype, random):
    descriptors = np.repeat(np.array(rows, dtype).reshape(-1, 1), width, axis=1)
    whole = Reservoir.of(descriptors, size, "salt")
    parts = [Reservoir.of(part, size, "salt") for part in np.split(descriptors, sorted(cuts))]
    random.shuffle(parts)
    merged = reduce(Reservoir.merge, parts)

    assert np.array_equal(merged.descriptors, whole.descriptors)
    chosen = merged.descriptors[:, 0].tolist()
    assert len(chosen) == len(set(chosen)) == min(size, len(set(rows)))
    assert merged.copies.tolist() == [rows.count(value) for value in chosen]


@pytest.mark.parametrize("column", [0, 7, 127])
def test_it_is_uniform_over_distinct_descriptors(column):
    """They differ in one byte, and the first has as many copies as all the others together."""
    descriptors = np.zeros((98, 128), np.uint8)
    descriptors[:49, column] = np.arange(1, 50)
    counts = np.zeros(50)
    for salt in range(2000):
        counts[Reservoir.of(descriptors, 5, str(salt)).descriptors[:, column]] += 1
    assert stats.chisquare(counts).pvalue > 0.001


def test_samples_with_different_salts_are_independent():
    descriptors = np.arange(4000, dtype=np.float32).reshape(-1, 1)
    a, b = (set(Reservoir.of(descriptors, 1000, salt).descriptors.ravel()) for salt in "ab")
    assert len(a & b) == pytest.approx(250, abs=45)


def test_descriptors_with_their_words_swapped_are_distinct_and_minus_zero_is_not():
    swapped = np.array([[1, 0, 2, 0], [2, 0, 1, 0], [1, -0.0, 2, 0]], np.float32)
    assert sorted(Reservoir.of(swapped, 9, "salt").copies) == [1, 2]
