"""The true events of the videos that are scanned, from VIRAT's annotations or from a manifest."""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from distrep.errors import InputError
from distrep.events.matching import Occurrence
from distrep.pipeline.model import Card
from distrep.settings import Source
from distrep.sources.annotations import name_of, names_in, timing_of
from distrep.sources.files import absolute_url, is_url, without_secrets
from distrep.sources.items import Item
from distrep.sources.naming import composed
from distrep.sources.source import read_source
from distrep.sources.tracks import as_table, track_of
from distrep.sources.virat import EVENTS_SUFFIX, covered_labels, events_url, read_events

logger = logging.getLogger(__name__)


class Truth(NamedTuple):
    """One video's events, and the labels that it is annotated for. None means all."""

    events: list[Occurrence]
    labels: frozenset[str] | None = None

    def covers(self, label: str) -> bool:
        return self.labels is None or label in self.labels


def read_truth(truth: Any, videos: Sequence[Item], card: Card) -> list[Truth]:
    """`truth` is a VIRAT events file or a folder of them, or else whatever a manifest can be."""
    path = os.fspath(truth) if isinstance(truth, str | os.PathLike) else ""
    shown = without_secrets(path) or "the truth"
    if path.endswith(EVENTS_SUFFIX):
        if len(videos) > 1:
            raise InputError(f"{shown}: it is for one video; for several, name its folder")
        truths = [_from_virat(videos[0], absolute_url(path))]
    elif path and (names := names_in(absolute_url(path))) and names != [name_of(path)]:
        urls = [events_url(video.url, path) for video in videos]
        if not any(urls):
            raise InputError(f"{shown}: it has no *{EVENTS_SUFFIX} file for any of the videos")
        truths = list(map(_from_virat, videos, urls))
    else:
        truths = _from_manifest(read_source(truth, labelled=True).items, videos, shown)
    labels = {event.label for each in truths for event in each.events}
    if unknown := sorted(labels - {*card.classes, card.background or Source().background}):
        logger.warning("the model has no class '%s', so those events are not counted", unknown[0])
    return truths


def _from_virat(video: Item, url: str | None) -> Truth:
    if url is None:
        logger.warning("%s: it has no events file, so it is not evaluated", video.path)
        return Truth([], frozenset())
    events = read_events(url, timing_of(video.url, usual_rate=30))
    true = [Occurrence(each.label, each.start, each.end, as_table(each.track)) for each in events]
    return Truth(true, covered_labels(events))


def _from_manifest(rows: list[Item], videos: Sequence[Item], shown: str) -> list[Truth]:
    """Nothing happens in a video that has no rows."""
    by_file = defaultdict(list)
    for row in rows:
        by_file[_resolved(row.url)].append(row)
    scanned = {_resolved(video.url) for video in videos}
    others = [own[0].path for file, own in by_file.items() if file not in scanned]
    if len(others) == len(by_file):
        raise InputError(
            f"{shown}: it names none of the videos. Its first path is {rows[0].path}, "
            "and paths are relative to the manifest"
        )
    if others:
        logger.warning("%s: %s is not being scanned, so its events do not count", shown, others[0])
    return [Truth(list(map(_occurrence, by_file[_resolved(video.url)]))) for video in videos]


def _occurrence(row: Item) -> Occurrence:
    start, track = row.start or 0, track_of(row)
    end = row.end or max(timing_of(row.url, usual_rate=25).duration, start + 1e-3)
    return Occurrence(row.label or "", start, end, as_table(track) if track else None)


def _resolved(url: str) -> str:
    return composed(without_secrets(url) if is_url(url) else os.path.realpath(url))
