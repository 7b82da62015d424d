"""Finding the items that are copies of one another, or nearly so, like the frames of a burst.

Two items are near-duplicates when their signatures are far closer than those of two items of one
class usually are. The scale comes from the data, so a set in which everything looks alike, such as
one camera's footage, is not taken for one long burst.
"""

import numpy as np

from distrep.anchors.index import AnchorIndex
from distrep.pipeline.extract import Extraction, Part
from distrep.pipeline.job import Job
from distrep.store.store import Arrays, Store, shelf

_VERSION = 1
# Near is this share of the typical distance, by the number of axes. Different people make the same
# motion along the same path, so clips must be much closer than pictures.
_NEAR = {2: 0.52, 3: 0.25}
# Items with different labels may differ only in a small object, and that is no duplicate.
_ACROSS_CLASSES = 0.5
# The upper quartile stays typical when a class is only a few long bursts.
_TYPICAL = 0.75
_FEW = 8
_LINKS = 7
_LEVELS = 350


def duplicate_pairs(job: Job, extraction: Extraction, labels: np.ndarray) -> np.ndarray:
    """Pairs of item numbers, (pairs, 2), enough to link each set of duplicates together."""
    _, firsts, copy_of = np.unique(extraction.keys, return_index=True, return_inverse=True)
    copies = np.column_stack([firsts[copy_of], np.arange(len(copy_of))])
    copies = copies[copies[:, 0] != copies[:, 1]]
    distinct = firsts[extraction.counts[firsts] > 0]
    parts, members = extraction.parts(distinct)
    if len(distinct) < 2 or "signatures" not in parts[0].commit.digests:
        return copies
    near = _NEAR[parts[0].commit.facts["layout"][1]]

    def compute() -> tuple[Arrays, dict]:
        found = dict(job.cluster.map(_signatures, parts, job.store))
        signatures = np.concatenate([found[number] for number in range(len(parts))])
        signatures = signatures[np.argsort(np.concatenate(members))]
        return {"pairs": near_pairs(signatures, labels[distinct], near)}, {}

    with job.stage("split"):
        identity = extraction.keys[distinct].tolist(), labels[distinct]
        commit = job.once(shelf("duplicates", _VERSION, extraction.shelf, identity), compute)
        return np.concatenate([copies, distinct[job.store.read(commit)["pairs"]]])


def near_pairs(signatures: np.ndarray, labels: np.ndarray, near: float) -> np.ndarray:
    """The rows are in random order, so those next to each other in a class are a typical pair."""
    points = np.rint(signatures * _LEVELS + 128).clip(0, 255).astype(np.uint8)
    order = np.argsort(labels, kind="stable")
    steps = np.linalg.norm(np.diff(points[order].astype(np.float32), axis=0), axis=1)
    within = np.diff(labels[order]) == 0
    overall = np.quantile(steps, _TYPICAL)
    by_class = (steps[within & (labels[order][1:] == label)] for label in range(labels.max() + 1))
    typical = [np.quantile(own, _TYPICAL) if len(own) >= _FEW else overall for own in by_class]
    radii = near * np.array(typical)[labels]

    neighbours, distances = AnchorIndex(points).nearest(points, min(_LINKS + 1, len(points)))
    limits = np.minimum(radii[:, np.newaxis], radii[neighbours])
    limits[labels[:, np.newaxis] != labels[neighbours]] *= _ACROSS_CLASSES
    rows, ranks = np.nonzero((distances < limits) & (np.arange(len(points)) != neighbours.T).T)
    return np.unique(np.sort(np.column_stack([rows, neighbours[rows, ranks]]), axis=1), axis=0)


def _signatures(part: Part, store: Store) -> np.ndarray:
    return store.read(part.commit, ["signatures"])["signatures"][part.rows]
