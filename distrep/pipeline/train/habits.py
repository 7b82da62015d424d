"""What a model of video remembers for `scan`. It is taken from the training items alone."""

import numpy as np

from distrep.events.habits import Footprint, Frame, Habits, fit_habits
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
    sizes = [np.ptp(extraction.extent(item)[:2], axis=1) for item in items]
    frames = list(map(_frame, (extraction.items[item] for item in items), sizes))
    return fit_habits(
        list(map(_unstretched, map(extraction.footprint, items), frames, sizes)),
        frames,
        labels,
        _usual_scores(job, encoding, items, labels, judge),
        card.classes.index(card.background) if card.background in card.classes else None,
    )


def _frame(item: Item, size: np.ndarray) -> Frame:
    if item.track:
        width, height = np.median(as_table(item.track)[3:], axis=1)
        return Frame(width, height, "track")
    width, height = size
    return Frame(width, height, "region" if item.region else "whole")


def _unstretched(found: Footprint, frame: Frame, size: np.ndarray) -> Footprint:
    """Along a track, positions were stretched from each moment's box to the item's whole size."""
    across, down = (frame[:2] / size).tolist()
    return found._replace(width=found.width * across, height=found.height * down)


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
