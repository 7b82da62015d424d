"""Video: the descriptors beside their plain versions, and `run` and `scan` beside decoding."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import Row, distrep, python, raced
from benchmarks.scan import looped
from benchmarks.speed.inputs import kth_clips, virat_clip, write_rows
from distrep import Cuboids, FlowHistograms, HarrisPoints
from distrep.sources.video import Video, probe

sys.path.append(str(Path(__file__).parents[2] / "tests"))
import reference_video_descriptors as reference

PLAIN = {
    FlowHistograms(): reference.flow_histograms,
    Cuboids(): reference.cuboids,
    HarrisPoints(): reference.harris_points,
}
DECODE = """
import av, sys
for path in sys.argv[1:]:
    with av.open(path) as container:
        container.streams.video[0].thread_type = "AUTO"
        converter = av.video.reformatter.VideoReformatter()
        for frame in container.decode(video=0):
            converter.reformat(frame, format="gray").to_ndarray()
"""


def descriptors():
    cv2.setNumThreads(1)
    for descriptor, plain in PLAIN.items():
        for path, seconds in ((kth_clips()[1], 10), (virat_clip(), 2)):
            with Video(str(path)) as video:
                clip = np.array(list(video.frames(descriptor.rate, 0, seconds)))
            theirs = {"NumPy, SciPy and OpenCV": partial(plain, clip, settings=descriptor)}
            size = f"{seconds} s of {clip.shape[2]} x {clip.shape[1]}"
            times = raced(partial(descriptor, clip), theirs)
            yield Row(f"`{type(descriptor).__name__}`", size, *times)


def spans(path, seconds):
    """Each span is labelled by the video's name, and by whether it is an odd one."""
    return [
        {
            "path": path,
            "label": f"{path.stem} {n % 2}",
            "start": n * seconds,
            "end": (n + 1) * seconds,
        }
        for n in range(int(probe(str(path)).duration // seconds))
    ]


def rows(setting):
    yield from descriptors()
    sizes = {
        "30 s of 160 x 120": (kth_clips(), 1),
        "4 minutes of 720p": ([looped(setting.folder, 4)], 3),
    }
    for name, (videos, seconds) in sizes.items():
        items = [item for path in videos for item in spans(path, seconds)]
        with tempfile.TemporaryDirectory() as folder:
            manifest, store = write_rows(Path(folder, "spans.csv"), items), f"{folder}/run"
            decoding = {"decoding alone": python(DECODE, *videos).seconds}
            run = distrep("run", manifest, "--store", store)
            yield Row("`run`, video", f"{len(items)} spans, {name}", run.seconds, decoding)
            scan = distrep("scan", store, *videos, "--out", f"{folder}/events.csv")
            yield Row("`scan`", name, scan.seconds, decoding)
