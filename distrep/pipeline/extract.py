"""The extract stage: descriptors for the items that the store has none for yet.

New items are partitioned in the order of their keys. That is a random order which no path or label
affects, and the order in which training takes them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from distrep.encoding.signature import signature
from distrep.errors import UnreadableError
from distrep.events.habits import footprint
from distrep.pipeline.chunks import identified_chunks
from distrep.pipeline.describe.describer import READS, Describer
from distrep.pipeline.describe.description import Description, Outcome
from distrep.pipeline.extraction import Extraction, locate, reason_of, rows_by_key
from distrep.pipeline.identify import Identified, identify, refuse_changed
from distrep.pipeline.job import Job
from distrep.ragged import offsets_of
from distrep.sources.items import Item
from distrep.store.digests import fingerprint
from distrep.store.store import Commit, Store, shelf

_PARTITION_BYTES = 2**26


def extract(
    job: Job, items: Sequence[Item], describer: Describer, retry_failed: bool
) -> Extraction:
    # What only a name makes unreadable must not be remembered of the file's content.
    pairs = zip(items, identify(job, items), strict=True)
    identified = [describer.refusal(item) or each for item, each in pairs]
    with job.stage("extract") as tally:
        wanted = {each.key: each for each in identified if isinstance(each, Identified)}
        place = shelf("extract", describer.fingerprint, describer.settings.stored)
        commits = job.use(place, len(wanted))
        found = rows_by_key(commits)
        todo = [
            each
            for key, each in wanted.items()
            if key not in found or (retry_failed and reason_of(*found[key]))
        ]
        computed = {each.partition: each for each in _extract_all(job, todo, place, describer)}
        commits |= computed
        extraction = locate(place, describer, items, identified, rows_by_key(commits))
        tally.partitions_computed += len(computed)
        tally.partitions_reused += sum(
            each.partition not in computed for each in extraction.commits
        )
        return extraction


@dataclass
class _Draft:
    """A partition being filled. Its descriptors all have one layout and type."""

    keys: list[str] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    nbytes: int = 0

    def commit(self, store: Store, place: str, describer: Describer) -> Commit:
        read = [each if isinstance(each, Description) else None for each in self.outcomes]
        counts = [len(each.values) if each else 0 for each in read]
        filled = [each for each in read if each and len(each.values)]
        arrays = {}
        if filled and describer.settings.stored:
            arrays["values"] = np.concatenate([each.values for each in filled])
            arrays["positions"] = np.concatenate([each.positions for each in filled])
            arrays["offsets"] = offsets_of(counts)
        if filled and describer.settings.kind not in ("ready", "custom"):
            arrays["signatures"] = np.array([signature(e.values, e.places) for e in filled])
        moving = filled if READS.get(describer.settings.kind) == "video" else []
        reasons = [str(each) if isinstance(each, UnreadableError) else "" for each in self.outcomes]
        return store.write(
            place,
            fingerprint(self.keys, counts, reasons),
            arrays,
            items=len(self.keys),
            keys=self.keys,
            counts=counts,
            reasons=reasons,
            extents=[each.extent.ravel().tolist() if each else [] for each in read],
            footprints=[footprint(each.positions) for each in moving],
            layout=filled[0].layout if filled else None,
            dtype=filled[0].values.dtype.name if filled else None,
        )


def _extract_all(
    job: Job, todo: list[Identified], place: str, describer: Describer
) -> Iterator[Commit]:
    chunks, shared = identified_chunks(todo), (job.store, place, describer)
    done = dict(job.map(_extract_chunk, chunks, list(map(len, chunks)), *shared))
    yield from chain.from_iterable(commits for commits, _ in done.values())
    if long := [each for number in sorted(done) for each in done[number][1]]:
        from distrep.pipeline.extract_long import describe_long

        for each, outcome in describe_long(job, long, describer.settings):
            yield from _commit_all([each], [outcome], *shared)


def _extract_chunk(
    chunk: list[Identified], store: Store, place: str, describer: Describer
) -> tuple[list[Commit], list[Any]]:
    """The commits, and the long items of video, which are handed back to be divided."""
    long = []
    if READS.get(describer.settings.kind) == "video":
        from distrep.pipeline.extract_long import long_items  # It loads FFmpeg.

        long = long_items(chunk, describer.settings)
    later = {each.key for each, _ in long}
    chunk = [each for each in chunk if each.key not in later]
    outcomes = describer([each.item for each in chunk])
    return _commit_all(chunk, outcomes, store, place, describer), long


def _commit_all(
    chunk: list[Identified],
    outcomes: Iterable[Outcome],
    store: Store,
    place: str,
    describer: Describer,
) -> list[Commit]:
    """Items without descriptors get a partition of their own, as does each layout."""
    commits = []
    drafts: dict[object, _Draft] = defaultdict(_Draft)
    checked = 0
    for done, outcome in enumerate(outcomes, 1):
        kind, nbytes = None, 0
        if isinstance(outcome, Description) and len(outcome.values):
            kind, nbytes = (outcome.layout, outcome.values.dtype), outcome.values.nbytes
        draft = drafts[kind]
        draft.keys.append(chunk[done - 1].key)
        draft.outcomes.append(outcome)
        draft.nbytes += nbytes
        if draft.nbytes >= _PARTITION_BYTES:
            refuse_changed(chunk[checked:done])
            checked = done
            commits.append(drafts.pop(kind).commit(store, place, describer))
    refuse_changed(chunk[checked:])
    return commits + [draft.commit(store, place, describer) for draft in drafts.values()]
