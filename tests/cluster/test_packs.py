from itertools import chain

from hypothesis import given
from hypothesis import strategies as st

from distrep.cluster.packs import APART, cut_evenly, deal

some_sizes = st.lists(st.integers(1, 50), min_size=1, max_size=60)


@given(some_sizes, st.integers(1, 9), st.integers(1, 200))
def test_every_part_is_dealt_once_and_shares_differ_by_a_part_at_most(sizes, threads, pack_bytes):
    shares = [list(chain(*packs)) for packs in deal(sizes, threads, pack_bytes)]
    totals = [sum(sizes[number] for number in share) for share in shares]
    assert sorted(chain(*shares)) == list(range(len(sizes)))
    assert len(shares) == threads
    assert max(totals) - min(totals) <= max(sizes)


@given(some_sizes, st.integers(1, 200))
def test_a_run_passes_the_limit_by_a_member_at_most(sizes, limit):
    runs = cut_evenly(sizes, sizes, limit)
    assert list(chain(*runs)) == sizes
    assert max(map(sum, runs)) <= limit + max(sizes)
    assert (len(runs) - 1) * limit < sum(sizes)


def test_neighbours_go_to_different_threads_and_leave_no_small_pack():
    assert deal([10] * 8, 2, 30) == [[[0, 2], [4, 6]], [[1, 3], [5, 7]]]


@given(some_sizes, st.integers(1, 9))
def test_parts_can_stay_apart(sizes, threads):
    assert {len(pack) for share in deal(sizes, threads, APART) for pack in share} == {1}
