import pickle
import tracemalloc
from dataclasses import replace
from itertools import cycle, islice, pairwise

import cv2
import numpy as np
import pytest
import reference_video_descriptors as reference
from hypothesis import given, settings
from hypothesis import strategies as st
from making_videos import swinging, texture, write_video

from distrep.errors import InputError
from distrep.features.cuboids import Cuboids
from distrep.features.flow import LAYOUT, MIRRORED, FlowHistograms
from distrep.features.harris import HarrisPoints
from distrep.features.peaks import local_maxima
from distrep.sources.video import Video

each_descriptor = pytest.mark.parametrize(
    "descriptor",
    [FlowHistograms(), Cuboids(strongest=25), HarrisPoints()],
    ids=["flow", "cuboids", "harris"],
)


@pytest.mark.parametrize(
    ("descriptor", "plain", "tolerance"),
    [
        (FlowHistograms(), reference.flow_histograms, 1),
        (FlowHistograms(cell_frames=3, mirror=False, steady=False), reference.flow_histograms, 1),
        (Cuboids(strongest=60), reference.cuboids, 1e-4),
        (Cuboids(sigma=3, strongest=None), reference.cuboids, 1e-4),
        (HarrisPoints(), reference.harris_points, 1),
        (HarrisPoints(sigmas=(3,), still_bin=False), reference.harris_points, 1),
    ],
)
@pytest.mark.parametrize("pan", [0, 2])
def test_matches_the_plain_version(descriptor, plain, tolerance, pan):
    frames = swinging(30, 70, 101, pan=pan)
    found, expected = descriptor(frames), plain(frames, descriptor)
    assert len(found.values) > 5
    assert found.values.dtype == descriptor.no_values().dtype
    assert found.values.shape[1:] == descriptor.no_values().shape[1:]
    np.testing.assert_allclose(found.positions, expected.positions, atol=1e-5)
    np.testing.assert_allclose(found.values.astype(float), expected.values, atol=tolerance)


@given(st.integers(0, 2**32), st.integers(1, 9), st.integers(1, 9))
def test_local_maxima_match_a_maximum_filter(seed, height, width):
    response = np.random.default_rng(seed).integers(0, 30, (3, height, width)).astype(np.float32)
    expected = reference.maxima(response, 5.0)
    assert np.array_equal(local_maxima(*response, 5.0), expected[expected[:, 0] == 1, 1:])


@each_descriptor
@settings(max_examples=10)
@given(cuts=st.sets(st.integers(1, 59), max_size=3))
def test_pieces_join_to_exactly_the_whole(descriptor, cuts):
    frames = swinging(60, pan=1)
    margin = round(descriptor.margin * descriptor.rate)
    pieces = []
    for start, end in pairwise([0, *sorted(cuts), len(frames)]):
        first = max(start - margin, 0)
        stream = descriptor.stream(first)
        found = [points for frame in frames[first : end + margin] for points in stream.push(frame)]
        span = start / descriptor.rate, end / descriptor.rate
        pieces.append(descriptor.join(part.between(*span) for part in found + stream.finish()))
    joined, whole = descriptor.join(reversed(pieces)), descriptor(frames)
    assert np.array_equal(joined.values, whole.values)
    assert np.array_equal(joined.positions, whole.positions)


@each_descriptor
def test_points_lie_on_what_moves(descriptor):
    x, y, _ = descriptor(swinging()).positions.T
    assert np.all((x >= 16) & (x <= 80) & (y >= 12) & (y <= 52))


@each_descriptor
def test_idle_noisy_compressed_video_has_almost_no_descriptors(descriptor, tmp_path):
    noise = np.random.default_rng(0).normal(0, 3, (50, 96, 128))
    frames = np.clip(texture(96, 128) + noise, 0, 255).astype(np.uint8)
    with Video(write_video(tmp_path / "idle.mp4", frames, options={"crf": "28"})) as video:
        assert len(descriptor(video.frames(descriptor.rate)).values) <= 2


@each_descriptor
def test_memory_does_not_grow_with_length(descriptor):
    def peak(count):
        tracemalloc.start()
        stream = descriptor.stream()
        for frame in islice(cycle(frames), count):
            stream.push(frame)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    frames = swinging()
    descriptor(frames)
    # Other tests leave a Dask client's threads in this process, and those allocate now and then.
    assert any(peak(300) < 1.2 * peak(60) for _ in range(5))


@each_descriptor
@settings(max_examples=25)
@given(shape=st.tuples(st.integers(0, 8), st.integers(1, 70), st.integers(1, 70)))
def test_any_size_of_clip_is_described(descriptor, shape):
    found = descriptor(np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8))
    assert np.isfinite(found.values).all()
    assert np.all(found.positions >= 0)
    assert np.all(found.positions < [shape[2], shape[1], shape[0] / descriptor.rate])


@pytest.mark.parametrize("shape", [(32, 2000), (40, 900), (900, 40), (2000, 32), (48, 2000)])
def test_long_thin_motion_is_described(shape):
    frames = [np.roll(texture(*shape), 2 * tick, axis=1) for tick in range(4)]
    assert len(FlowHistograms(steady=False)(frames).values)


@each_descriptor
def test_a_reused_buffer_and_a_pickled_copy_change_nothing(descriptor):
    def reusing(frames):
        buffer = np.empty_like(frames[0])
        for buffer[:] in frames:
            yield buffer

    copy = pickle.loads(pickle.dumps(descriptor))
    assert np.array_equal(copy(reusing(swinging())).values, descriptor(swinging()).values)


@each_descriptor
def test_bad_frames_and_settings_are_refused(descriptor):
    for frames in (swinging() / 255, swinging()[0], [texture(40, 40), texture(40, 48)]):
        with pytest.raises(InputError, match="frame"):
            descriptor(frames)
    for wrong in ({"rate": 0}, {"strongest": 0}):
        with pytest.raises(InputError, match="needs"):
            replace(descriptor, **wrong)


def test_camera_motion_is_removed():
    scene = texture(160, 240)
    shots = [cv2.getRotationMatrix2D((0, 0), 0.3 * tick, 1 + 0.004 * tick) for tick in range(10)]
    frames = [cv2.warpAffine(scene, shot - [[0, 0, 20]] * 2, (160, 96)) for shot in np.array(shots)]
    assert len(FlowHistograms(steady=False)(frames).values) > 500
    assert len(FlowHistograms()(frames).values) == 0


def test_an_actor_before_a_blank_wall_is_not_taken_for_the_camera():
    frames = np.full((10, 96, 128), 90, np.uint8)
    for tick, frame in enumerate(frames):
        frame[20:76, 20 + 3 * tick : 46 + 3 * tick] = texture(56, 26)
    assert len(FlowHistograms()(frames).values) > 500


def test_flow_points_the_way_that_things_go():
    frames = [np.roll(texture(64, 64), 2 * tick, axis=0) for tick in range(8)]
    values = FlowHistograms(steady=False)(frames).values.reshape(-1, *LAYOUT)
    assert values[..., 1, :].mean(axis=(0, 1, 2, 3)).argmax() == 2  # a quarter turn: downwards


def test_a_mirror_image_gives_the_same_descriptors():
    def mean(frames, **how):
        return FlowHistograms(**how)(frames).values.mean(axis=0)

    frames = np.full((12, 64, 96), 60, np.uint8)
    for tick, frame in enumerate(frames):
        frame[8 + tick : 32 + tick, 8 + 3 * tick : 32 + 3 * tick] = np.triu(texture(24, 24)) | 60
    forth, back = mean(frames, mirror=False), mean(frames[:, :, ::-1], mirror=False)
    apart = np.abs(forth - back).mean()
    assert np.abs(forth - back[MIRRORED]).mean() < apart / 4
    assert (
        np.abs(mean(frames, mirror=True) - mean(frames[:, :, ::-1], mirror=True)).mean() < apart / 4
    )
