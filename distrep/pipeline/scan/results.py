"""What a scan found: its rows, and its precision and recall."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from distrep.events.matching import Occurrence, Rule, match
from distrep.pipeline.predictions import Prediction, Verdict
from distrep.pipeline.records import Tally
from distrep.pipeline.scan.truth import Truth
from distrep.sources.items import Item
from distrep.sources.video import VideoInfo


class ScannedVideo(NamedTuple):
    """A video that failed has a `reason`, and neither `info` nor events."""

    item: Item
    info: VideoInfo | None
    events: list[Occurrence]
    reason: str | None = None

    @property
    def status(self) -> str:
        return "failed" if self.reason else "ok" if self.events else "empty"

    def rows(self) -> Iterator[Prediction]:
        if self.reason:
            yield Prediction.of(self.item, Verdict("failed", reason=self.reason), [])
        for number, event in enumerate(self.events, 1):
            assert event.track is not None
            _, x, y, width, height = event.track
            box = x.min(), (x + width).max(), y.min(), (y + height).max()
            edges = [*map(float, box), event.start, event.end]
            named = self.item._replace(id=f"{self.item.id}#{number}")
            yield Prediction.of(named, Verdict("ok", event.label, event.score, edges), [])


class Detection(msgspec.Struct):
    """Counts of events, and rates. A rate is None if there is nothing to divide by."""

    true: int
    found: int
    precision: float | None
    recall: float | None
    false_alarms_per_minute: float | None


class Evaluation(msgspec.Struct):
    rule: Rule
    overall: Detection
    classes: dict[str, Detection]


@dataclass(frozen=True)
class Scan:
    """What `Predictor.scan` returns.

    Attributes
    ----------
    videos : each one's events, with the tracks that they follow
    evaluation : None unless there was a truth
    tally : the time taken, and the minutes of video that were scanned and reused
    """

    videos: list[ScannedVideo]
    evaluation: Evaluation | None
    tally: Tally

    @property
    def rows(self) -> list[Prediction]:
        """One for each event, by video and then by time, and one for each video that failed."""
        return [row for video in self.videos for row in video.rows()]

    @property
    def events(self) -> list[Prediction]:
        return [row for row in self.rows if row.status == "ok"]


def evaluate_scan(
    videos: Sequence[ScannedVideo], truths: Sequence[Truth], classes: Sequence[str], rule: Rule
) -> Evaluation:
    """A class counts only in the videos annotated for it. A failed video's events are missed."""
    counts: dict[str, Counter[str]] = {label: Counter() for label in classes}
    seconds = 0.0
    for video, truth in zip(videos, truths, strict=True):
        judged = [label for label in classes if truth.covers(label)]
        duration = video.info.duration if video.info and judged else 0
        seconds += duration
        for label in judged:
            found = [event for event in video.events if event.label == label]
            true = [event for event in truth.events if event.label == label]
            right, seen = match(found, true, rule)
            counts[label].update(
                true=len(true), found=len(found), right=int(right.sum()), seen=int(seen.sum())
            )
            counts[label]["milliseconds"] += round(1000 * duration)
    overall = sum(counts.values(), Counter[str]())
    overall["milliseconds"] = round(1000 * seconds)
    by_class = {label: _detection(own) for label, own in counts.items()}
    return Evaluation(rule, _detection(overall), by_class)


def _detection(counts: Counter[str]) -> Detection:
    true, found, minutes = counts["true"], counts["found"], counts["milliseconds"] / 60_000
    return Detection(
        true,
        found,
        precision=counts["right"] / found if found else None,
        recall=counts["seen"] / true if true else None,
        false_alarms_per_minute=(found - counts["right"]) / minutes if minutes else None,
    )
