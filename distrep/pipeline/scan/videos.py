"""Finding the events in untrimmed videos.

Workers scan fixed stretches, and the centre joins what crosses from one into the next. With a
store, each stretch is committed under its video's digest, so that a scan resumes.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from distrep.cluster.base import Cluster
from distrep.cluster.isolation import isolated
from distrep.errors import InputError, UnreadableError
from distrep.events.habits import STEP, Habits
from distrep.events.matching import Occurrence
from distrep.events.sightings import Sighting, is_event, merged
from distrep.pipeline.describe.clips import probed
from distrep.pipeline.describe.describer import Describer
from distrep.pipeline.describe.stretches import STRETCH, allowance
from distrep.pipeline.identify import Identified, identify, refuse_changed
from distrep.pipeline.job import Job, Progress
from distrep.pipeline.model import Model
from distrep.pipeline.records import Tally
from distrep.pipeline.scan.results import ScannedVideo
from distrep.pipeline.scan.stretches import scan_stretches, stretch_count
from distrep.sources.files import kind_of
from distrep.sources.items import Item
from distrep.sources.video import VideoInfo
from distrep.store.store import Arrays, Commit, DamagedError, shelf

_VERSION = 2


class _Task(NamedTuple):
    video: int
    url: str
    stretches: range
    seekable: bool


def habits_of(model: Model) -> Habits:
    if model.card.habits is None:
        raise InputError(
            "a scan needs a model that was trained on video with features.kind flow, cuboids or "
            f"harris, and this one has {model.card.features.kind}"
        )
    return model.card.habits


@dataclass
class Scanner:
    """`job`, if there is one, keeps the stretches. `tally` counts them."""

    model: Model
    min_score: float
    timeout: float
    cluster: Cluster
    progress: Progress
    job: Job | None = None
    tally: Tally = field(default_factory=Tally)

    def __call__(self, videos: Sequence[Item]) -> list[ScannedVideo]:
        probes = dict(self.cluster.map(_info, [video.url for video in videos], self.timeout))
        infos = {n: info for n, info in probes.items() if isinstance(info, VideoInfo)}
        keeper = _Keeper(self.job, self.model, videos) if self.job else None
        errors = {n: info for n, info in probes.items() if isinstance(info, UnreadableError)}
        errors |= keeper.errors if keeper else {}
        found: dict[int, dict[int, Arrays]] = defaultdict(dict)
        tasks = []
        for number, video in enumerate(videos):
            if number not in errors:
                count = stretch_count(infos[number].duration)
                found[number] = keeper.load(number, count) if keeper else {}
                missing = [n for n in range(count) if n not in found[number]]
                seekable = infos[number].seekable
                tasks += [_Task(number, video.url, r, seekable) for r in _runs(missing, seekable)]
                self.tally.partitions_reused += len(found[number])

        if tasks:
            self.progress.start("scan", sum(len(task.stretches) for task in tasks), "minutes")
        failures: dict[int, UnreadableError] = {}
        for at, result in self.cluster.map(_scan, tasks, self.model, self.timeout):
            task = tasks[at]
            self.progress.advance(len(task.stretches))
            if isinstance(result, UnreadableError):
                failures[at] = result
                continue
            stretches = dict(zip(task.stretches, result, strict=True))
            found[task.video] |= stretches
            self.tally.partitions_computed += len(stretches)
            if keeper:
                keeper.save(task.video, stretches)
        errors |= {tasks[at].video: failures[at] for at in sorted(failures, reverse=True)}
        return [
            ScannedVideo(video, None, [], str(errors[n]))
            if n in errors
            else ScannedVideo(video, infos[n], self._events(found.pop(n), infos[n]))
            for n, video in enumerate(videos)
        ]

    def _events(self, stretches: dict[int, Arrays], info: VideoInfo) -> list[Occurrence]:
        habits, classes = habits_of(self.model), self.model.card.classes
        parts = chain.from_iterable(_unpacked(stretches[n]) for n in sorted(stretches))
        events = [
            _occurrence(each, classes[each.label], habits, info)
            for each in merged(parts)
            if is_event(each, habits, self.min_score)
        ]
        return sorted(events, key=lambda event: (event.start, event.end, event.label))


class _Keeper:
    """The stretches in a store, by the content of their videos."""

    def __init__(self, job: Job, model: Model, videos: Sequence[Item]) -> None:
        named = list(enumerate(identify(job, videos)))
        self.errors = {n: each for n, each in named if isinstance(each, UnreadableError)}
        self._videos = {n: each for n, each in named if isinstance(each, Identified)}
        described = Describer(model.card.features).fingerprint
        self._store, self._shelf = job.store, shelf("scan", _VERSION, model.digest, described)
        job.journal.stage = "scan"
        self._commits: dict[str, Commit] = job.use(self._shelf)

    def load(self, video: int, count: int) -> dict[int, Arrays]:
        loaded = {}
        for stretch in range(count):
            if commit := self._commits.get(self._name(video, stretch)):
                try:
                    loaded[stretch] = self._store.read(commit)
                except DamagedError:
                    self._store.revoke(commit)
        return loaded

    def save(self, video: int, stretches: dict[int, Arrays]) -> None:
        refuse_changed([self._videos[video]])
        for stretch, arrays in stretches.items():
            self._store.write(self._shelf, self._name(video, stretch), arrays)

    def _name(self, video: int, stretch: int) -> str:
        return f"{self._videos[video].key}-{stretch}"


def _info(url: str, timeout: float) -> VideoInfo | UnreadableError:
    if (kind := kind_of(url)) not in ("video", None):
        return UnreadableError(f"it is a {kind} file, not a video")
    return probed(url, timeout)


def _runs(missing: list[int], seekable: bool) -> list[range]:
    """A video that cannot be entered in the middle is read once, by one worker."""
    if seekable or not missing:
        return [range(n, n + 1) for n in missing]
    return [range(missing[0], missing[-1] + 1)]


def _scan(task: _Task, model: Model, timeout: float) -> list[Arrays] | UnreadableError:
    seconds = STRETCH * (1 if task.seekable else task.stretches.stop)
    scan = partial(scan_stretches, model.fresh(), task.url)
    found = isolated(scan, task.stretches, allowance(timeout, seconds))
    return found if isinstance(found, UnreadableError) else list(map(_packed, found))


def _packed(found: list[Sighting]) -> Arrays:
    heads = [(each.label, each.first, len(each.counts)) for each in found]
    steps = [np.column_stack(each[2:]) for each in found]
    return {
        "heads": np.array(heads, np.int64).reshape(-1, 3),
        "steps": np.concatenate([np.empty((0, 6)), *steps], dtype=np.float32),
    }


def _unpacked(arrays: Arrays) -> Iterator[Sighting]:
    end = 0
    for label, first, length in arrays["heads"].tolist():
        steps, end = arrays["steps"][end : end + length].astype(np.float64), end + length
        yield Sighting(label, first, steps[:, :4], steps[:, 4], steps[:, 5])


def _occurrence(sighting: Sighting, label: str, habits: Habits, info: VideoInfo) -> Occurrence:
    """Boxes are widened until the event is as large as its class's, but stay in the picture."""
    usual, lows, highs = habits.classes[sighting.label], *np.hsplit(sighting.edges, 2)
    lack = np.maximum(usual.box - (highs - lows), 0)
    lows, highs = lows - lack / 2, highs + lack / 2
    lack = np.maximum(usual.region - (highs.max(axis=0) - lows.min(axis=0)), 0)
    size = info.width, info.height
    lows, highs = (lows - lack / 2).clip(0, size), (highs + lack / 2).clip(0, size)
    times = STEP * np.arange(sighting.first, sighting.stop)
    start, end = max(times[0] - STEP / 2, 0), min(times[-1] + STEP / 2, info.duration)
    track = np.vstack([times, lows.T, (highs - lows).T])
    return Occurrence(label, float(start), float(end), track, sighting.score)
