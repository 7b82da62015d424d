"""A scan from the top: check the request, find the events and judge them."""

import math
import os
import time
from typing import Any, NamedTuple, cast, get_args

from distrep.cluster.choice import ClusterChoice
from distrep.errors import InputError
from distrep.events.matching import Rule
from distrep.pipeline.job import Progress, resumable
from distrep.pipeline.model import Model
from distrep.pipeline.scan.results import Scan, evaluate_scan
from distrep.pipeline.scan.truth import Truth, read_truth
from distrep.pipeline.scan.videos import Scanner, habits_of
from distrep.sources.items import Item
from distrep.sources.naming import numbered_apart
from distrep.sources.source import read_files


class ScanRequest(NamedTuple):
    model: Model
    videos: list[Item]
    truths: list[Truth] | None
    rule: Rule
    min_score: float
    timeout: float

    @staticmethod
    def of(
        model: Model,
        sources: Any,
        truth: Any,
        rule: str,
        min_score: float,
        timeout: float,
    ) -> "ScanRequest":
        """Refuses whatever can be seen to be wrong before the work starts."""
        habits_of(model)
        if rule not in get_args(Rule):
            raise InputError(f"the rule must be {' or '.join(get_args(Rule))}, not {rule!r}")
        if not math.isfinite(min_score):
            raise InputError(f"the least score must be a number, not {min_score}")
        if not 0 < timeout <= 1e6:
            raise InputError(f"the timeout must be from 0 to a million seconds, not {timeout:g}")
        videos = listed_videos([sources] if isinstance(sources, str | os.PathLike) else sources)
        truths = None if truth is None else read_truth(truth, videos, model.card)
        return ScanRequest(model, videos, truths, cast(Rule, rule), min_score, timeout)


def run_scan(
    request: ScanRequest,
    store: str | os.PathLike[str] | None,
    choice: ClusterChoice,
    progress: Progress,
) -> Scan:
    card, began = request.model.card, time.perf_counter()
    urls = [video.url for video in request.videos]
    with resumable(store, choice, urls, progress) as (cluster, job):
        scanner = Scanner(request.model, request.min_score, request.timeout, cluster, progress, job)
        videos = scanner(request.videos)
        scanner.tally.seconds = time.perf_counter() - began
        if job:
            job.journal.stages["scan"] = scanner.tally

    labels = [label for label in card.classes if label != card.background]
    truths = request.truths
    evaluation = evaluate_scan(videos, truths, labels, request.rule) if truths else None
    return Scan(videos, evaluation, scanner.tally)


def listed_videos(sources: Any) -> list[Item]:
    """Each file once, with ids that differ even where the files share a name."""
    files: dict[str, Item] = {}
    for source in sources:
        for item in read_files(source):
            files.setdefault(item.url, item)
    if not files:
        raise InputError("there are no videos to scan")
    ids = numbered_apart(item.id for item in files.values())
    return [item._replace(id=name) for item, name in zip(files.values(), ids, strict=True)]
