"""What a model of video remembers for `scan`. It is taken from the training items alone."""

import numpy as np

from distrep.events.habits import Frame, Habits, fit_habits
from distrep.pipeline.encode import CodedPart, Encoding
from distrep.pipeline.job import Job
from distrep.pipeline.model import Judge
from distrep.sources.items import Item
from distrep.sources.tracks import as_table

_SCORED_PER_CLASS = 32


def learn_habits(
    job: Job, encoding: Encoding, items: np.ndarray, labels: np.ndarray, judge: Judge
) -> Habits:
    """`items` are in the order of their keys, which is a random one."""
    extraction, card = encoding.extraction, judge.card
    return fit_habits(
        [extraction.footprint(item) for item in items],
        [_frame(extraction.items[item], extraction.extent(item)) for item in items],
        labels,
        _usual_scores(job, encoding, items, labels, judge),
        card.classes.index(card.background) if card.background in card.classes else None,
    )


def _frame(item: Item, extent: np.ndarray) -> Frame:
    if item.track:
        width, height = np.median(as_table(item.track)[3:], axis=1)
        return Frame(width, height, "track")
    width, height = extent[:2, 1] - extent[:2, 0]
    return Frame(width, height, "region" if item.region else "whole")


def _usual_scores(
    job: Job, encoding: Encoding, items: np.ndarray, labels: np.ndarray, judge: Judge
) -> list[float]:
    """For each class, by how much it usually stands out from the mean on its own items."""
    classes = range(len(judge.card.classes))
    some = np.concatenate([np.flatnonzero(labels == c)[:_SCORED_PER_CLASS] for c in classes])
    parts, members = encoding.parts(items[some])
    scores = np.empty((len(some), len(classes)))
    for number, found in job.cluster.map(_scores, parts, judge):
        scores[members[number]] = found
    leads = scores[np.arange(len(some)), labels[some]] - scores.mean(axis=1)
    # A class that the model failed to learn must not make its faintest sign look strong.
    floor = max(np.abs(leads).mean() / 2, 1e-6)
    return [float(max(np.median(leads[labels[some] == c]), floor)) for c in classes]


def _scores(part: CodedPart, judge: Judge) -> np.ndarray:
    return judge.classifier.decide(part.load()).scores
