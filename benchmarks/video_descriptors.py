"""Time the video descriptors against their plain versions, and against decoding.

    DISTREP_DATA=/path/to/data python benchmarks/video_descriptors.py

The folder holds `weizmann/`, `ucf11/` and `virat/`. Times are processor time on one thread, the
best of three.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from distrep.features.cuboids import Cuboids
from distrep.features.flow import FlowHistograms
from distrep.features.harris import HarrisPoints
from distrep.sources.video import Video

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import reference_video_descriptors as reference

DESCRIPTORS = {
    FlowHistograms(): reference.flow_histograms,
    Cuboids(): reference.cuboids,
    HarrisPoints(): reference.harris_points,
}


def best_seconds(*jobs):
    """Each job's best time. They take turns, so that a busy machine slows them alike."""
    times = np.empty((3, len(jobs)))
    for attempt, job in np.ndindex(times.shape):
        start = time.process_time()
        jobs[job]()
        times[attempt, job] = time.process_time() - start
    return times.min(axis=0)


def first_seconds(path, rate):
    with Video(str(path)) as video:
        return np.array(list(video.frames(rate, 0, min(2, video.info.duration))))


def describe_all(describe, clips):
    for clip in clips:
        describe(clip)


def against_plain_versions(name, paths):
    for descriptor, plain in DESCRIPTORS.items():
        clips = [first_seconds(path, descriptor.rate) for path in paths]
        ours, theirs = best_seconds(
            partial(describe_all, descriptor, clips),
            partial(describe_all, partial(plain, settings=descriptor), clips),
        )
        length = sum(map(len, clips)) / descriptor.rate
        print(
            f"{name:9} {type(descriptor).__name__:15} {1e3 * ours / length:6.1f} ms a second of "
            f"video, plain {1e3 * theirs / length:6.1f} ms: {theirs / ours:.1f}x"
        )


def against_decoding(path):
    def decode():
        with av.open(str(path)) as container:
            container.streams.video[0].codec_context.thread_count = 1
            converter = av.video.reformatter.VideoReformatter()
            for frame in container.decode(video=0):
                converter.reformat(frame, format="gray", threads=1).to_ndarray()

    def decode_and_describe():
        with Video(str(path)) as video:
            return len(descriptor(video.frames(descriptor.rate)).values) / video.info.duration

    descriptor = FlowHistograms()
    decoding, both = best_seconds(decode, decode_and_describe)
    print(
        f"{path.name}: decoding to grey {decoding:.2f} s, with FlowHistograms {both:.2f} s: "
        f"{both / decoding:.1f}x, {decode_and_describe():.0f} descriptors a second of video"
    )


def main():
    data = Path(os.environ.get("DISTREP_DATA", ""))
    if not (data / "virat").is_dir():
        print("skipped: DISTREP_DATA does not name a folder of real data")
        return
    cv2.setNumThreads(1)
    threadpool_limits(1)
    for name in ("weizmann", "ucf11"):
        classes = sorted(folder for folder in (data / name).iterdir() if folder.is_dir())
        against_plain_versions(name, [min(folder.iterdir()) for folder in classes])
    surveillance = min((data / "virat").glob("*.mp4"))
    against_plain_versions("virat", [surveillance])
    against_decoding(surveillance)


if __name__ == "__main__":
    main()
