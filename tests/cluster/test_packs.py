from itertools import chain

from hypothesis import given
from hypothesis import strategies as st

from distrep.cluster.packs import deal

MB = 2**20


@given(st.lists(st.integers(1, 50 * MB), min_size=1, max_size=60), st.integers(1, 9), st.booleans())
def test_every_part_is_dealt_once_and_shares_differ_by_a_part_at_most(sizes, threads, held):
    shares = [list(chain(*packs)) for packs in deal(sizes, threads, held)]
    totals = [sum(sizes[number] for number in share) for share in shares]
    assert sorted(chain(*shares)) == list(range(len(sizes)))
    assert len(shares) == threads
    assert max(totals) - min(totals) <= max(sizes)


def test_neighbours_go_to_different_threads_and_a_threads_own_are_packed_in_order():
    assert deal([12 * MB] * 9, 2, held=True) == [[[0, 2, 4], [6, 8]], [[1, 3, 5], [7]]]


def test_parts_that_are_not_held_stay_apart():
    assert deal([1] * 3, 2, held=False) == [[[0], [2]], [[1]]]
