"""The encode stage: a partition of codes for each partition of descriptors."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distrep.encoding.codes import Codes
from distrep.encoding.encoder import grid_for
from distrep.pipeline.describe.describer import Describer
from distrep.pipeline.extraction import Extraction, Part, descriptions
from distrep.pipeline.job import Job
from distrep.pipeline.sample import load_encoder
from distrep.settings import Encode
from distrep.store.digests import fingerprint
from distrep.store.store import Commit, Store, shelf

_VERSION = 1


class CodedPart(NamedTuple):
    """Some items of one partition of codes. A worker can load them with nothing else."""

    store: Store
    commit: Commit
    rows: np.ndarray

    @property
    def nbytes(self) -> int:
        return sum(self.commit.facts["nbytes"][row] for row in self.rows)

    def load(self) -> Codes:
        facts = self.commit.facts
        codes = Codes(**self.store.read(self.commit), anchor_count=facts["anchor_count"])
        return codes.take(self.rows, facts["cells"])


@dataclass(frozen=True)
class Encoding:
    """Where each item's codes are: a row of one of `commits`, for the items that have any."""

    store: Store
    shelf: str
    extraction: Extraction
    encoder: Commit
    grid: tuple[int, ...]
    commits: dict[str, Commit]
    row: np.ndarray

    def parts(self, items: np.ndarray) -> tuple[list[CodedPart], list[np.ndarray]]:
        """The partitions that hold `items`, and for each which of `items` it holds."""
        parts, members = self.extraction.parts(items)
        commits = [self.commits[part.commit.partition] for part in parts]
        pairs = zip(commits, members, strict=True)
        return [CodedPart(self.store, c, self.row[items[some]]) for c, some in pairs], members

    def summary(self) -> dict[str, object]:
        """With the shares of descriptors that had no anchor in reach, or more than were kept."""
        facts = [commit.facts for commit in self.commits.values()]
        total = sum(each["descriptors"] for each in facts)
        shares = {key: sum(each[key] for each in facts) / total for key in ("uncovered", "cut_off")}
        return self.encoder.facts["summary"] | shares


def encode(job: Job, extraction: Extraction, encoder: Commit, settings: Encode) -> Encoding:
    with job.stage("encode") as tally:
        usable = np.flatnonzero(extraction.counts)
        parts, members = extraction.parts(usable)
        place = shelf("encode", _VERSION, extraction.shelf, encoder.digests, settings)
        present = job.use(place, len(usable))
        row = np.zeros(len(extraction.items), np.int64)
        commits, todo = {}, []
        for part, some in zip(parts, members, strict=True):
            whole = _to_encode(part)
            row[usable[some]] = np.searchsorted(whole.rows, part.rows)
            if commit := present.get(_name(whole)):
                commits[part.commit.partition] = commit
            else:
                todo.append(whole)

        tally.partitions_reused += len(commits)
        shared = job.store, place, encoder, settings, extraction.describer
        for number, commit in job.map(_encode_part, todo, [len(p.rows) for p in todo], *shared):
            commits[todo[number].commit.partition] = commit
            tally.partitions_computed += 1
        assert extraction.layout
        grid = grid_for(settings, extraction.layout.axes)
        return Encoding(job.store, place, extraction, encoder, grid, commits, row)


def _to_encode(part: Part) -> Part:
    """All of a stored partition, so that dropping an item from the source encodes nothing."""
    if part.items is None:
        return part._replace(rows=np.arange(len(part.commit.facts["keys"])))
    rows, firsts = np.unique(part.rows, return_index=True)
    return Part(part.commit, rows, [part.items[first] for first in firsts])


def _name(part: Part) -> str:
    return fingerprint(part.commit.partition, part.rows)


def _encode_part(
    part: Part, store: Store, place: str, fitted: Commit, settings: Encode, describer: Describer
) -> Commit:
    encoder = load_encoder(store, fitted, settings)
    encoded = [encoder(each.values, each.places) for each in descriptions(part, store, describer)]
    codes = Codes.join([each.codes for each in encoded])
    return store.write(
        place,
        _name(part),
        {"offsets": codes.offsets, "anchors": codes.anchors, "values": codes.values},
        items=len(encoded),
        anchor_count=codes.anchor_count,
        dimensions=codes.dimensions,
        cells=math.prod(grid_for(settings, part.commit.facts["layout"][1])),
        nbytes=[each.codes.nbytes for each in encoded],
        descriptors=sum(part.commit.facts["counts"][row] for row in part.rows),
        uncovered=sum(each.uncovered for each in encoded),
        cut_off=sum(each.cut_off for each in encoded),
    )
