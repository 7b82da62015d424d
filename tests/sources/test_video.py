import gc
import tracemalloc
import weakref
from fractions import Fraction
from pathlib import Path

import av
import fsspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from making_videos import add_silence, number_of, numbered, texture, write_video

from distrep.errors import UnreadableError
from distrep.sources.video import Video, probe, ticks

COUNT = 400
FINE = {"qmax": "4"}
ENCODINGS = {
    "plain.mp4": {"muxing": {"movflags": "faststart"}},
    "open-gop.mp4": {"options": {"x264-params": "open-gop=1:b-adapt=0"}},
    "fragments.mp4": {"muxing": {"movflags": "frag_keyframe+empty_moov+delay_moov"}},
    "plain.mkv": {},
    "live.mkv": {"muxing": {"live": "1"}},
    "plain.webm": {"codec": "libvpx", "options": {"deadline": "realtime"}},
    "plain.ts": {},
    "plain.flv": {},
    "plain.mpg": {"codec": "mpeg2video", "options": {"bf": "2", **FINE}},
    "plain.wmv": {"codec": "wmv2", "options": FINE},
    "plain.avi": {"codec": "mpeg4", "options": FINE},
    "reordered.avi": {"codec": "mpeg4", "options": {"bf": "2", **FINE}},
    "h264.avi": {},
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("videos"), numbered(COUNT)
    return {name: write_video(folder / name, frames, **how) for name, how in ENCODINGS.items()}


def read(url, rate=25, start=None, end=None, **how):
    with Video(str(url)) as video:
        return np.array(list(video.frames(rate, start, end, **how)))


def numbers(frames):
    return [number_of(frame) for frame in frames]


@pytest.mark.parametrize("name", ENCODINGS)
def test_every_frame_comes_at_its_time(files, name):
    assert numbers(read(files[name])) == list(range(COUNT))
    assert probe(files[name])[:5] == pytest.approx((16, 64, 48, 25, 0), abs=0.002)


@pytest.mark.parametrize("name", ENCODINGS)
def test_any_order_of_reading_gives_the_frames_of_one_pass(files, name):
    whole = read(files[name])

    @settings(max_examples=8)
    @given(st.permutations([0, 1, 11, 12, 13, 130, 287, 299, 395, COUNT - 1]))
    def check(order):
        with Video(files[name]) as video:
            for tick in order:
                assert np.array_equal(video.frame_at(tick / 25), whole[tick])

    check()
    assert np.array_equal(read(files[name], 25, 12.3, 13), whole[308:325])


@pytest.mark.parametrize("rate", [10, Fraction(30000, 1001), 60])
@pytest.mark.parametrize("extension", ["mp4", "mkv"])
def test_other_rates_are_resampled(tmp_path, rate, extension):
    url = write_video(tmp_path / f"clip.{extension}", numbered(int(rate)), rate=rate)
    assert numbers(read(url, 10)) == [int(Fraction(tick, 10) * rate + 0.03) for tick in range(10)]


@pytest.mark.parametrize("extension", ["mp4", "mkv"])
def test_a_variable_rate_goes_by_timestamps(tmp_path, extension):
    times = [0, 30, 100, 450, 470, 500, 800, 840]
    path = tmp_path / f"clip.{extension}"
    url = write_video(path, numbered(8), milliseconds=times, options={"bf": "0"})
    assert numbers(read(url, 10)) == [0, 2, 2, 2, 2, 5, 5, 5, 6]


@pytest.mark.parametrize("reflected", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_frames_are_upright(tmp_path, quarters, reflected):
    stored = texture(32, 48)
    url = write_video(tmp_path / "clip.mp4", [stored], turn=(90 * quarters, reflected))
    upright = np.rot90(stored, quarters)[:, :: -1 if reflected else 1]
    (frame,) = read(url)
    assert np.abs(frame - upright.astype(int)).mean() < 8
    assert (probe(url).height, probe(url).width) == upright.shape


@pytest.mark.parametrize(
    ("codec", "pixels"),
    [("ffv1", "yuv420p"), ("ffv1", "yuv420p10le"), ("ffv1", "bgr0"), ("mjpeg", "yuvj420p")],
)
def test_levels_do_not_depend_on_the_pixel_format(tmp_path, codec, pixels):
    ramp = np.tile(np.linspace(0, 255, 51).astype(np.uint8), (33, 1))
    url = write_video(tmp_path / "clip.mkv", [ramp], codec=codec, pixels=pixels, options=FINE)
    assert np.abs(read(url)[0] - ramp.astype(int)).max() <= 3
    assert np.abs(read(url, colour=True)[0] - ramp.astype(int)[..., None]).max() <= 4


def test_longer_sound_does_not_lengthen_the_video(tmp_path):
    assert len(read(write_video(tmp_path / "clip.mkv", numbered(25), sound=9))) == 25


def test_a_url_is_read(files):
    with fsspec.open("memory://videos/clip.mp4", "wb") as file:
        file.write(Path(files["plain.mp4"]).read_bytes())
    assert numbers(read("memory://videos/clip.mp4", 25, 15)) == list(range(375, COUNT))


def test_frames_are_not_kept(files):
    with Video(files["plain.mp4"]) as video:
        tracemalloc.start()
        sum(1 for _ in video.frames(25))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < COUNT * 48 * 64 / 4


@pytest.mark.parametrize("share", [0.3, 0.7, 0.9])
@pytest.mark.parametrize(
    "name", ["plain.mp4", "open-gop.mp4", "plain.mkv", "plain.webm", "plain.ts", "plain.avi",
             "plain.flv", "plain.wmv"]
)  # fmt: skip
def test_a_truncated_video_is_not_taken_for_a_shorter_one(files, tmp_path, name, share):
    data = Path(files[name]).read_bytes()
    (tmp_path / name).write_bytes(data[: int(share * len(data)) | 1])
    with pytest.raises(UnreadableError, match="truncated"):
        read(tmp_path / name)


def test_damage_in_the_middle_is_reported(files, tmp_path):
    data = bytearray(Path(files["plain.mp4"]).read_bytes())
    data[len(data) // 2 : len(data) // 2 + 3000] = bytes(3000)
    (tmp_path / "clip.mp4").write_bytes(data)
    with pytest.raises(UnreadableError, match=r"cannot be decoded|damaged"):
        read(tmp_path / "clip.mp4")


@pytest.mark.parametrize(("start", "end"), [(16, None), (-1, 2), (15, 18), (3, 3)])
def test_a_span_outside_the_video_is_refused(files, start, end):
    with pytest.raises(UnreadableError, match="the span from"):
        read(files["plain.mp4"], 25, start, end)


@pytest.mark.parametrize("name", ["clip.avi", "clip.mkv", "clip.mp4"])
def test_a_title_in_an_old_code_page_does_not_matter(tmp_path, name):
    data = Path(write_video(tmp_path / name, numbered(5), codec="mpeg4")).read_bytes()
    assert b"Lavf" in data  # The muxer's name, which is metadata too.
    (tmp_path / name).write_bytes(data.replace(b"Lavf", "Café".encode("cp1252")))
    assert numbers(read(tmp_path / name)) == list(range(5))


def test_files_that_are_not_videos_say_why(tmp_path):
    write_video(tmp_path / "other.mp4", numbered(2))
    (tmp_path / "playlist.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    (tmp_path / "empty.mp4").touch()
    with av.open(str(tmp_path / "sound.mkv"), "w") as container:
        add_silence(container, 1)
    for name, reason in [
        ("playlist.mp4", "not a video"),
        ("empty.mp4", "empty"),
        ("sound.mkv", "no video stream"),
        ("absent.mp4", "does not exist"),
    ]:
        with pytest.raises(UnreadableError, match=reason):
            probe(str(tmp_path / name))


@given(st.sampled_from([12.5, 25, 29.97]), st.floats(0, 1e5), st.floats(0, 9), st.floats(0, 9))
def test_adjacent_spans_share_out_the_ticks(rate, start, first, second):
    middle, end = start + first, start + first + second
    assert [*ticks(rate, start, middle), *ticks(rate, middle, end)] == [*ticks(rate, start, end)]


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("bear-vp9-odd-dimensions.webm", (3, 121, 161)),
        ("edit_list_positive_shift.mp4", (3, 1080, 1920)),
        ("h265_bframes.mp4", (3, 480, 854)),
        ("hlg10-color-test.mp4", (3, 1080, 1920)),
        ("sample_android_slow_motion.mp4", (3, 720, 1280)),
        ("sample_portrait.mp4", (3, 1080, 720)),
        ("sample_rotate_and_reflect.mp4", (3, 1080, 720)),
    ],
)
def test_real_files(shared_data, name, shape):
    assert read(shared_data / "formats" / "video" / name, 10, 0, 0.3).shape == shape


def test_a_closed_video_is_freed_without_a_garbage_collection(tmp_path):
    path = write_video(tmp_path / "a.mp4", numbered(30))
    gc.disable()
    try:
        with Video(path) as video:
            video.frame_at(0.2)
        reference = weakref.ref(video)
        del video
        assert reference() is None
    finally:
        gc.enable()
