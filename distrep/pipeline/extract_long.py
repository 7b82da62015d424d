"""Dividing long items of video between workers."""

from collections.abc import Iterator

from distrep.errors import UnreadableError
from distrep.pipeline.describe.clips import (
    assemble,
    is_long,
    plan_passes,
    probed,
    read_pass,
)
from distrep.pipeline.describe.description import Outcome
from distrep.pipeline.describe.stretches import STRETCH
from distrep.pipeline.identify import Identified
from distrep.pipeline.job import Job
from distrep.settings import Features
from distrep.sources.files import kind_of
from distrep.sources.video import VideoInfo

Long = tuple[Identified, VideoInfo]


def long_items(chunk: list[Identified], settings: Features) -> list[Long]:
    """Only its file can say how long an open-ended item is, so a worker looks."""
    suspects = [
        each
        for each in chunk
        if kind_of(each.item.url) == "video"
        and (each.item.end is None or each.item.end - (each.item.start or 0) > STRETCH)
    ]
    infos = {url: probed(url, settings.timeout) for url in {each.item.url for each in suspects}}
    return [
        (each, info)
        for each in suspects
        if not isinstance(info := infos[each.item.url], UnreadableError)
        and is_long(each.item, info)
    ]


def describe_long(
    job: Job, long: list[Long], settings: Features
) -> Iterator[tuple[Identified, Outcome]]:
    """Workers describe the pieces, and the centre joins them."""
    items = [each.item for each, _ in long]
    passes = plan_passes(items, [info for _, info in long])

    def results() -> Iterator:
        job.progress.start("extract", len(passes), "pieces of long videos")
        for number, found in job.cluster.map(read_pass, passes, settings, settings.timeout):
            job.progress.advance(1)
            yield passes[number], found

    for number, outcome in assemble(items, passes, results(), settings):
        yield long[number][0], outcome
