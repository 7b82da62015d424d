"""Finding the items that are copies of one another, or nearly so, like the frames of a burst.

Two items are near-duplicates when their signatures are far closer than those of two items of one
class usually are. The scale comes from the data, so a set in which everything looks alike, such as
one camera's footage, is not taken for one long burst.
"""

import numpy as np
from threadpoolctl import threadpool_limits

from distrep.anchors.index import AnchorIndex
from distrep.features.projection import Projection
from distrep.pipeline.extract import Extraction, Part
from distrep.pipeline.job import Job
from distrep.store.store import Arrays, Store, shelf

_NEAR = 0.35
_LINKS = 4
_FITTED_ON = 20_000


def duplicate_pairs(job: Job, extraction: Extraction, labels: np.ndarray) -> np.ndarray:
    """Pairs of item numbers, (pairs, 2), enough to link each set of duplicates together."""
    _, firsts, copy_of = np.unique(extraction.keys, return_index=True, return_inverse=True)
    copies = np.column_stack([firsts[copy_of], np.arange(len(copy_of))])
    copies = copies[copies[:, 0] != copies[:, 1]]
    distinct = firsts[extraction.counts[firsts] > 0]
    parts, members = extraction.parts(distinct)
    if len(distinct) < 2 or "signatures" not in parts[0].commit.digests:
        return copies

    def compute() -> tuple[Arrays, dict]:
        found = dict(job.cluster.map(_signatures, parts, job.store))
        signatures = np.concatenate([found[number] for number in range(len(parts))])
        signatures = signatures[np.argsort(np.concatenate(members))]
        return {"pairs": near_pairs(signatures, labels[distinct])}, {}

    with job.stage("split"):
        identity = extraction.keys[distinct].tolist(), labels[distinct]
        commit = job.once(shelf("duplicates", _NEAR, extraction.shelf, identity), compute)
        return np.concatenate([copies, distinct[job.store.read(commit)["pairs"]]])


@threadpool_limits.wrap(limits=1)
def near_pairs(signatures: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The rows are in random order, so those next to each other in a class are a typical pair."""
    points = Projection.fit(signatures[:_FITTED_ON], signatures.shape[1], whiten=0)(signatures)
    order = np.argsort(labels, kind="stable")
    steps = np.diff(points[order].astype(np.float32), axis=0)[np.diff(labels[order]) == 0]
    radius = _NEAR * float(np.median(np.linalg.norm(steps, axis=1))) if len(steps) else 0
    neighbours, _ = AnchorIndex(points).nearest(points, min(_LINKS + 1, len(points)), radius=radius)
    rows, ranks = np.nonzero((neighbours >= 0) & (np.arange(len(points)) != neighbours.T).T)
    return np.unique(np.sort(np.column_stack([rows, neighbours[rows, ranks]]), axis=1), axis=0)


def _signatures(part: Part, store: Store) -> np.ndarray:
    return store.read(part.commit, ["signatures"])["signatures"][part.rows]
