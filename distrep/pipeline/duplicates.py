"""Finding the items that are copies of one another, or nearly so, like the frames of a burst.

Two items are near-duplicates when their signatures are far closer than those of two items of one
class usually are. The scale comes from the data, so a set in which everything looks alike, such as
one camera's footage, is not taken for one long burst. Nor are pictures that only share a layout,
such as streets seen end on, or a backdrop: their other neighbours are nearly as close.
"""

import numpy as np

from distrep.anchors.index import AnchorIndex
from distrep.pipeline.extraction import Extraction, Part
from distrep.pipeline.job import Job
from distrep.ragged import ungrouped
from distrep.store.store import Arrays, Store, shelf

_VERSION = 2
# Near is this share of the typical distance, by the number of axes. Different people make the same
# motion along the same path, so clips must be much closer than pictures.
_NEAR = {2: 0.52, 3: 0.25}
# Items with different labels may differ only in a small object, and that is no duplicate.
_ACROSS_CLASSES = 0.5
# The upper quartile stays typical when a class is only a few long bursts.
_TYPICAL = 0.75
_FEW = 8
_LINKS = 7
# A pair stands out if it is within this share of the way to a crowd of others, or to another class.
_STANDS_OUT = 0.7
_CROWD = 16
# Within this share of near, a crowd of the same class is one long burst.
_VERY_NEAR = 0.75
_LEVELS = 350


def duplicate_pairs(job: Job, extraction: Extraction, labels: np.ndarray) -> np.ndarray:
    """Pairs of item numbers, (pairs, 2), enough to link each set of duplicates together."""
    # Files without descriptors are often equal, and must not tie their groups together.
    items = in_key_order(extraction, np.flatnonzero(extraction.counts), labels)
    keys = extraction.keys[items]
    is_first = np.concatenate([np.ones(len(items[:1]), bool), keys[1:] != keys[:-1]])
    distinct = items[is_first]
    copies = np.column_stack([distinct[np.cumsum(is_first) - 1], items])[~is_first]
    parts, members = extraction.parts(distinct)
    if len(distinct) < 2 or "signatures" not in parts[0].commit.digests:
        return copies
    near = _NEAR[parts[0].commit.facts["layout"][1]]

    def compute() -> tuple[Arrays, dict]:
        found = dict(job.cluster.map(_signatures, parts, job.store))
        signatures = ungrouped([found[number] for number in range(len(parts))], members)
        return {"pairs": near_pairs(signatures, labels[distinct], near)}, {}

    with job.stage("split"):
        identity = extraction.keys[distinct].tolist(), labels[distinct]
        commit = job.once(shelf("duplicates", _VERSION, extraction.shelf, identity), compute)
        return np.concatenate([copies, distinct[job.store.read(commit)["pairs"]]])


def in_key_order(extraction: Extraction, items: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """An order of items with descriptors that no path or row of the source affects."""
    return items[np.lexsort((labels[items], extraction.keys[items].astype(np.bytes_)))]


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

    neighbours, distances = AnchorIndex(points).nearest(points, min(_CROWD + 1, len(points)))
    same = labels[:, np.newaxis] == labels[neighbours]
    crowd = distances[:, -1]
    rival = np.where(same, np.inf, distances).min(axis=1)
    # A copy under another label is no backdrop that the classes share.
    rival[rival < _ACROSS_CLASSES**2 * crowd] = np.inf
    neighbours, distances, same = (each[:, : _LINKS + 1] for each in (neighbours, distances, same))

    def of_both(bound: np.ndarray) -> np.ndarray:
        return np.minimum(bound[:, np.newaxis], bound[neighbours])

    alike = np.maximum(_VERY_NEAR * of_both(radii), _STANDS_OUT * of_both(crowd))
    alike = np.minimum(np.minimum(alike, of_both(radii)), _STANDS_OUT * of_both(rival))
    unlike = _ACROSS_CLASSES * np.minimum(of_both(radii), _ACROSS_CLASSES * of_both(crowd))
    others = np.arange(len(points))[:, np.newaxis] != neighbours
    rows, ranks = np.nonzero(others & (distances < np.where(same, alike, unlike)))
    return np.unique(np.sort(np.column_stack([rows, neighbours[rows, ranks]]), axis=1), axis=0)


def _signatures(part: Part, store: Store) -> np.ndarray:
    return store.read(part.commit, ["signatures"])["signatures"][part.rows]
