from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from making_videos import swinging, write_video

from distrep.errors import UnreadableError
from distrep.features.cuboids import Cuboids
from distrep.features.flow import FlowHistograms
from distrep.features.harris import HarrisPoints
from distrep.sources.clips import describe_items, describe_ticks
from distrep.sources.items import Item, Region
from distrep.sources.video import Video

FLOW = FlowHistograms(max_per_set=32)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clips") / "clip.mp4", swinging(80), rate=4)


def whole(url, descriptor):
    with Video(url) as video:
        return descriptor(video.frames(descriptor.rate))


def describe(url, descriptor, *selections):
    items = [Item("", "", url, **selection) for selection in selections]
    results = list(describe_items(url, items, descriptor))
    assert sorted(number for number, _ in results) == list(range(len(items)))
    return [result for _, result in sorted(results, key=lambda pair: pair[0])]


@pytest.mark.parametrize(
    "descriptor", [FLOW, Cuboids(rate=8, strongest=None), HarrisPoints(rate=8, sigmas=(4,))]
)
def test_an_item_has_the_descriptors_of_the_whole_video_within_it(url, descriptor):
    values, positions = whole(url, descriptor)
    x, y, t = positions.T

    @settings(max_examples=8)
    @given(st.lists(st.tuples(st.integers(0, 159), st.integers(1, 16)), min_size=1, max_size=3))
    def check(eighths):
        spans = [(start / 8, min(start + length, 160) / 8) for start, length in eighths]
        region = Region(40, 0, 30, 36)
        selections = [{"start": start, "end": end, "region": region} for start, end in spans]
        found = describe(url, descriptor, *selections)
        for (start, end), points in zip(spans, found, strict=True):
            within = (start <= t) & (t < end) & (x >= 40) & (x < 70) & (y < 36)
            assert np.array_equal(points.values, values[within])
            assert np.array_equal(points.positions, positions[within])

    check()


@pytest.mark.parametrize("descriptor", [FLOW, Cuboids(rate=8, strongest=20)])
def test_a_file_divided_across_workers_gives_the_same_result(url, descriptor):
    pieces = describe(url, descriptor, {"end": 3.3}) + describe(url, descriptor, {"start": 3.3})
    assert np.array_equal(descriptor.join(pieces).values, whole(url, descriptor).values)


def test_ticks_stream_the_same_points(url):
    with Video(url) as video:
        streamed = FLOW.join(describe_ticks(video, FLOW, range(150, 175)))
    assert np.array_equal(streamed.values, describe(url, FLOW, {"start": 12, "end": 14})[0].values)


def test_a_region_follows_its_track(url):
    track = ((0.0, Region(20, 0, 16, 64)), (20.0, Region(60, 0, 16, 64)))
    (points,) = describe(url, FLOW, {"track": track, "region": Region(20, 0, 56, 64)})
    x, _, t = points.positions.T
    assert len(x) > 100
    assert np.all(np.abs(x - (28 + 2 * t)) <= 8.001)


def test_a_bad_item_fails_alone(url):
    late, aside, fine = describe(
        url, FLOW, {"start": 30}, {"region": Region(200, 0, 9, 9)}, {"end": 2}
    )
    assert "outside the video" in str(late)
    assert "the region is outside" in str(aside)
    assert len(fine.values)


def test_a_bad_file_fails_every_item(url, tmp_path):
    (tmp_path / "cut.mp4").write_bytes(Path(url).read_bytes()[:3000])
    results = describe(str(tmp_path / "cut.mp4"), FLOW, {}, {"end": 1})
    assert all(isinstance(result, UnreadableError) for result in results)
