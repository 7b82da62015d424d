"""The predict stage of a run: verdicts on the test items, from their stored codes."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from distrep.learning.linear import Decisions
from distrep.pipeline.encode import CodedPart, Encoding
from distrep.pipeline.job import Job
from distrep.pipeline.model import Judge
from distrep.pipeline.predictions import Verdict
from distrep.ragged import ungrouped
from distrep.store.store import Arrays, Commit, Store, shelf

_VERSION = 2


class Tested(NamedTuple):
    """A model's answers for some items. Without descriptors, scores are -inf and heat is 0."""

    items: np.ndarray
    classes: list[str]
    verdicts: list[Verdict]
    scores: np.ndarray
    heat: np.ndarray


def evaluate(job: Job, encoding: Encoding, model: Commit, items: np.ndarray) -> Tested:
    extraction = encoding.extraction
    filled = extraction.counts[items] > 0
    usable = items[filled]

    def compute() -> tuple[Arrays, dict]:
        parts, members = encoding.parts(usable)
        found = dict(job.map(_decide, parts, list(map(len, members)), model))
        columns = zip(*(found[number] for number in range(len(parts))), strict=True)
        return Decisions(*(ungrouped(column, members) for column in columns))._asdict(), {}

    with job.stage("predict"):
        small = [name for name in model.digests if name.startswith("calibration.")]
        judge = Judge.read(job.store, model, small)
        verdicts = [judge.without_evidence(extraction.failures.get(item)) for item in items]
        scores = np.full((len(items), len(judge.card.classes)), -np.inf, np.float32)
        heat = np.zeros((len(items), judge.card.space.cells), np.float32)
        if len(usable):
            inputs = (
                _VERSION,
                model.facts["digest"],
                encoding.shelf,
                extraction.keys[usable].tolist(),
            )
            decisions = Decisions(**job.store.read(job.once(shelf("predict", inputs), compute)))
            scores[filled], heat[filled] = decisions.scores, decisions.heat
            extents = np.array([extraction.extent(item) for item in usable])
            for at, verdict in zip(
                np.flatnonzero(filled), judge.verdicts(decisions, extents), strict=True
            ):
                verdicts[at] = verdict
        return Tested(items, judge.card.classes, verdicts, scores, heat)


@lru_cache(maxsize=1)
def _judge(store: Store, model: Commit) -> Judge:
    return Judge.read(store, model)


def _decide(part: CodedPart, model: Commit) -> Decisions:
    return _judge(part.store, model).classifier.decide(part.load())
