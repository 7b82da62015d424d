"""Search on a neighbour graph, which pynndescent builds (Dong, Charikar and Li, WWW 2011).

A query starts at the nearest of a fixed sample of anchors. It keeps a beam of the best anchors
that it has met, and follows the links of each until none is left to follow. The effort is the
beam's width, at least k. pynndescent has a search of its own, but that one is not safe across
threads, depends on the batch, and can be restored only from a pickle.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np
from scipy import sparse

from distrep.anchors.checks import checked_indices, native
from distrep.anchors.distances import insert_in_order, squared_distance
from distrep.anchors.exact import Exact
from distrep.anchors.lists import Pairs
from distrep.anchors.tuning import Trial
from distrep.jit import kernel

_LINKS = 20  # from each anchor, before the reverse links are added
_ENTRIES_PER_ROOT = 8  # of the number of anchors
_STARTS = 4
_WIDEST_BEAM = 1024


class Graph:
    """Each anchor's links, and the anchors at which a search may start."""

    def __init__(self, anchors: np.ndarray, arrays: Mapping[str, np.ndarray]) -> None:
        links = checked_indices(arrays["links"], "links", len(anchors))
        offsets = checked_indices(arrays["offsets"], "offsets", len(links) + 1, len(anchors) + 1)
        entries = checked_indices(arrays["entries"], "entries", len(anchors))
        self.arrays = {"offsets": offsets, "links": links, "entries": entries}
        self._anchors = anchors
        self._entries = Exact(native(anchors[self.arrays["entries"]]))
        self.most_effort = min(_WIDEST_BEAM, len(anchors) // 4)

    @classmethod
    def build(cls, anchors: np.ndarray, held_out: np.ndarray, rng: np.random.Generator) -> "Graph":
        """Link the anchors. No search starts at the `held_out`, which stand for fresh queries."""
        count = len(anchors)
        nearest = _neighbour_lists(anchors, rng)
        sources, places = np.nonzero((nearest >= 0) & (nearest != np.arange(count)[:, None]))
        edges = np.ones(len(sources), bool), (sources, nearest[sources, places])
        forward = sparse.csr_array(edges, shape=(count, count))
        both = forward + forward.T
        entries = rng.permutation(np.delete(np.arange(count, dtype=np.int32), held_out))
        arrays = {
            "offsets": both.indptr.astype(np.int64),
            "links": both.indices.astype(np.int32),
            "entries": entries[: round(_ENTRIES_PER_ROOT * math.sqrt(count))],
        }
        return cls(anchors, arrays)

    def nearest(
        self, queries: np.ndarray, k: int, limit: float, effort: int
    ) -> tuple[np.ndarray, np.ndarray]:
        indices, squared = self._search(queries, k, effort, skip_copies=False)
        beyond = squared > limit
        indices[beyond], squared[beyond] = -1, np.inf
        return indices, squared

    def pairs(self, queries: np.ndarray, limit: float, effort: int) -> Pairs:
        indices, squared = self.nearest(queries, effort, limit, effort)
        found = indices >= 0
        return Pairs(np.nonzero(found)[0].astype(np.int32), indices[found], squared[found])

    def finder(self, trial: Trial) -> Callable[[int, int], np.ndarray]:
        def found(k: int, effort: int) -> np.ndarray:
            if effort < k:
                return np.zeros((len(trial.queries), k), bool)
            # A query's own copy would lead straight to its neighbours.
            _, squared = self._search(trial.queries, k, effort, skip_copies=True)
            return squared <= trial.squared[:, k - 1, None]

        return found

    def _search(
        self, queries: np.ndarray, k: int, effort: int, *, skip_copies: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        entries = self.arrays["entries"]
        starts = entries[self._entries.nearest(queries, min(_STARTS, len(entries)))[0]]
        shape = len(queries), effort
        indices, squared = np.full(shape, -1, np.int32), np.full(shape, np.inf)
        graph = self._anchors, self.arrays["offsets"], self.arrays["links"]
        _walk(*graph, queries.astype(np.float64), starts, skip_copies, indices, squared)
        return indices[:, :k], squared[:, :k]


def _neighbour_lists(anchors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """About the nearest anchors of each anchor, itself among them, padded with -1."""
    if len(anchors) <= 4 * _LINKS:
        return Exact(anchors).nearest(anchors, min(_LINKS + 1, len(anchors)))[0]
    from pynndescent import NNDescent  # its first use compiles for minutes

    centred = anchors - anchors.mean(axis=0)  # it works in float32
    centred /= np.abs(centred).max() or 1
    seed = int(rng.integers(2**31))
    index = NNDescent(
        centred.astype(np.float32), n_neighbors=_LINKS + 1, random_state=seed, n_jobs=1
    )
    return index.neighbor_graph[0]


@kernel
def _walk(
    anchors: np.ndarray,
    offsets: np.ndarray,
    links: np.ndarray,
    queries: np.ndarray,
    starts: np.ndarray,
    skip_copies: bool,
    indices: np.ndarray,
    squared: np.ndarray,
) -> None:
    """Fill each query's beam: its row of `indices` and `squared`, nearest first."""
    met_by = np.full(len(anchors), -1, np.int32)
    followed_by = np.full(len(anchors), -1, np.int32)
    for query in range(len(queries)):
        beam, distances, candidates = indices[query], squared[query], starts[query]
        unfollowed = 0
        while True:
            for index in candidates:
                if met_by[index] == query:
                    continue
                met_by[index] = query
                distance = squared_distance(queries, query, anchors, index)
                if distance <= distances[-1] and (distance > 0 or not skip_copies):
                    place = insert_in_order(beam, distances, len(beam), index, distance)
                    unfollowed = min(unfollowed, place)
            while unfollowed < len(beam) and (
                beam[unfollowed] < 0 or followed_by[beam[unfollowed]] == query
            ):
                unfollowed += 1
            if unfollowed == len(beam):
                break
            node = beam[unfollowed]
            followed_by[node] = query
            candidates = links[offsets[node] : offsets[node + 1]]
