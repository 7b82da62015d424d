"""Dealing parts among threads, in packs that are loaded as one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from distrep.ragged import runs

# Parts are held only if they fill at most this share of the memory. If not, each pass loads them.
HELD_SHARE = 0.4
# A search reads all the weights once for each pack, so a pack should outweigh them. It is in
# memory twice while its parts are joined.
_PACK_BYTES = 2**25

Pack = list[int]
Load = Callable[[list[Any]], Any]


def deal(sizes: Sequence[int], threads: int, held: bool) -> list[list[Pack]]:
    """Each thread's share of the parts' numbers, with about the same bytes in every share.

    Callers ask for runs of parts. So neighbours go to different threads, and a thread's own stay in
    order. Parts that are not held stay apart, so that a pass loads only those that it needs.
    """
    shares: list[list[int]] = [[] for _ in range(threads)]
    dealt = np.zeros(threads)
    for number, size in enumerate(sizes):
        lightest = dealt.argmin()
        shares[lightest].append(number)
        dealt[lightest] += size
    most = len(sizes) if held else 1
    return [
        [own[run] for run in runs([sizes[n] for n in own], most, _PACK_BYTES)] for own in shares
    ]


@dataclass(frozen=True)
class Streamed:
    """The parts of numbered packs, loaded whenever they are asked for."""

    load: Load
    packs: Mapping[int, list[Any]]

    def __getitem__(self, number: int) -> Any:
        return self.load(self.packs[number])
