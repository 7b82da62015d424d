"""Dealing parts among threads, in packs that are loaded as one."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

# Parts are held only if they fill at most this share of the memory. If not, each pass loads them.
HELD_SHARE = 0.4
# A search reads all the weights once for each pack, so a pack should outweigh them. But loading or
# searching one can take several times its bytes.
PACK_BYTES = 2**25
# Parts that are not held stay apart, so that a pass loads only those that it needs.
APART = 1

Pack = list[int]  # the parts' numbers
Load = Callable[[list[Any]], Any]


def deal(sizes: Sequence[int], threads: int, pack_bytes: float) -> list[list[Pack]]:
    """The packs of each thread, with about the same bytes for every thread.

    Callers ask for runs of parts. Dealt one by one, each run is spread over the threads.
    """
    shares: list[list[int]] = [[] for _ in range(threads)]
    dealt = np.zeros(threads)
    for number, size in enumerate(sizes):
        lightest = dealt.argmin()
        shares[lightest].append(number)
        dealt[lightest] += size
    return [cut_evenly(share, [sizes[n] for n in share], pack_bytes) for share in shares]


def cut_evenly(members: Sequence[T], sizes: Sequence[int], most_size: float) -> list[list[T]]:
    """The fewest even runs whose mean size is within `most_size`. A member is never divided."""
    total, before = sum(sizes), 0
    count = math.ceil(total / most_size)
    runs = defaultdict(list)
    for member, size in zip(members, sizes, strict=True):
        runs[(before + size // 2) * count // total].append(member)
        before += size
    return list(runs.values())


@dataclass(frozen=True)
class Streamed:
    """The parts of numbered packs, loaded whenever they are asked for."""

    load: Load
    packs: Mapping[int, list[Any]]

    def __getitem__(self, number: int) -> Any:
        return self.load(self.packs[number])
