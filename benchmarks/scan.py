"""How well `scan` finds events, and whether its memory grows.

DISTREP_DATA names a folder that holds weizmann.csv and virat/. docs/video.md has the commands.
Memory is read from Linux's /proc.
"""

import argparse
import csv
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from itertools import count, cycle, islice
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

import distrep
from benchmarks.common import data_folder
from benchmarks.common import distrep as command
from benchmarks.speed.inputs import virat_clip
from distrep.predictor import Predictor
from distrep.sources.items import Item
from distrep.sources.source import read_source
from distrep.sources.video import Video

RATE, WIDTH, HEIGHT = 25, 1280, 720
SCALE = 0.7  # Weizmann's actors are about 70 pixels tall.


class Staging(NamedTuple):
    """How a video is assembled. Each lane is a part of the frame that shows one clip at a time."""

    lanes: int
    backdrop: str
    noise: float
    codec: str
    options: dict[str, str]


STAGINGS = {
    "plain": Staging(1, "grey", 0, "libx264", {"crf": "20", "preset": "ultrafast"}),
    "noisy": Staging(2, "still", 4, "mpeg4", {"b": "3M"}),
    "street": Staging(2, "moving", 0, "libx264", {"crf": "26", "preset": "superfast"}),
}


class Placed(NamedTuple):
    label: str
    first: int
    x: int
    y: int
    frames: np.ndarray


def people(fold: int) -> tuple[list[Item], list[Item]]:
    """The clips of six people to train on, and those of the other three."""
    items = read_source(data_folder() / "weizmann.csv", labelled=True).items
    left_out = sorted({item.group or "" for item in items})[fold::3]
    return [i for i in items if i.group not in left_out], [i for i in items if i.group in left_out]


def trained(folder: Path, fold: int, recipe: str) -> Predictor:
    settings = {"split.test_share": 0}
    return distrep.run(people(fold)[0], folder / "run", recipe, settings=settings, workers=0).model


def schedule(clips: list[Item], lanes: int, rng: np.random.Generator) -> list[Placed]:
    placed, free = [], [RATE] * lanes
    for number in rng.permutation(len(clips)):
        with Video(clips[number].url) as video:
            frames = np.array([_shrunk(frame) for frame in video.frames(RATE)])
        lane, (_, height, width) = int(np.argmin(free)), frames.shape
        x = lane * WIDTH // lanes + rng.integers(WIDTH // lanes - width)
        y = rng.integers(HEIGHT - height)
        placed.append(Placed(clips[number].label or "", free[lane], int(x), int(y), frames))
        free[lane] += len(frames) + int(rng.integers(RATE, 3 * RATE))
    return placed


def _shrunk(frame: np.ndarray) -> np.ndarray:
    return cv2.resize(frame, None, fx=SCALE, fy=SCALE, interpolation=cv2.INTER_AREA)


def backdrops(kind: str) -> Iterator[np.ndarray]:
    """Flat grey, the VIRAT clip's first frame, or all of that clip, with its people and leaves."""
    with Video(str(virat_clip())) as video:
        frames = list(islice(video.frames(RATE), None if kind == "moving" else 1))
    return cycle([np.full_like(frames[0], 110)] if kind == "grey" else frames + frames[::-1])


def assemble(path: Path, clips: list[Item], staging: Staging, seed: int) -> None:
    """Write the video, and beside it the manifest of its events."""
    rng = np.random.default_rng(seed)
    placed = schedule(clips, staging.lanes, rng)
    grain = rng.normal(0, staging.noise, (2 * HEIGHT, WIDTH)).round().astype(np.int16)
    length = max(each.first + len(each.frames) for each in placed) + RATE
    with av.open(str(path), "w") as container:
        stream = container.add_stream(staging.codec, rate=RATE, options=staging.options)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.thread_count = WIDTH, HEIGHT, 1
        for tick, backdrop in zip(range(length), backdrops(staging.backdrop), strict=False):
            picture = backdrop.copy()
            for _, first, x, y, frames in placed:
                if 0 <= tick - first < len(frames):
                    picture[y : y + frames.shape[1], x : x + frames.shape[2]] = frames[tick - first]
            if staging.noise:
                picture = cv2.add(picture, grain[rng.integers(HEIGHT) :][:HEIGHT], dtype=cv2.CV_8U)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "gray")))
        container.mux(stream.encode())
    with path.with_suffix(".csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "label", "start", "end", "x", "y", "width", "height"])
        for label, first, x, y, frames in placed:
            span = first / RATE, (first + len(frames)) / RATE
            writer.writerow([path.name, label, *span, x, y, frames.shape[2], frames.shape[1]])


def accuracy(folder: Path, recipe: str) -> None:
    """Each staging leaves out three other people, so that every clip is looked for once."""
    print("staging  events  found  recall  precision  precision without walk")
    for fold, (name, staging) in enumerate(STAGINGS.items()):
        path = folder / f"{name}.mp4"
        if not path.with_suffix(".csv").exists():
            assemble(path, people(fold)[1], staging, seed=fold)
        model = trained(folder, fold, recipe)
        scan = model.scan(path, truth=path.with_suffix(".csv"), rule="strict", workers=0)
        assert scan.evaluation
        total = scan.evaluation.overall
        # Real people walk through the VIRAT clip, and the truth does not list them.
        others = [each for label, each in scan.evaluation.classes.items() if label != "walk"]
        right = sum(each.found * (each.precision or 0) for each in others)
        print(
            f"{name:7} {total.true:7} {total.found:6} {total.recall:7.1%} {total.precision:10.1%}"
            f" {right / sum(each.found for each in others):23.1%}"
        )


def looped(folder: Path, minutes: float) -> Path:
    """The VIRAT clip's own packets, over and over."""
    path = folder / f"virat-{minutes:g}.mp4"
    with av.open(str(virat_clip())) as source, av.open(str(path), "w") as container:
        video = source.streams.video[0]
        stream = container.add_stream_from_template(video)
        period, tick = video.duration or 0, video.time_base or Fraction(0)
        for turn in count():
            if turn * period * tick >= 60 * minutes:
                return path
            source.seek(0)
            for packet in source.demux(video):
                if packet.pts is not None and packet.dts is not None:
                    packet.pts, packet.dts = packet.pts + turn * period, packet.dts + turn * period
                    packet.stream = stream
                    container.mux(packet)
    raise AssertionError


def memory(folder: Path, minutes: int) -> None:
    def peak(video: Path) -> float:
        out = video.with_suffix(".csv")
        scan = command("scan", folder / "model.npz", video, "--out", out, "--workers", 0)
        return (scan.centre + scan.largest) / 1e6

    with ThreadPoolExecutor() as threads:
        short, long = threads.map(peak, (looped(folder, 6), looped(folder, minutes)))
    print(f"6 minutes {short:.0f} MB, {minutes} minutes {long:.0f} MB: {long / short - 1:+.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=["accuracy", "memory"])
    parser.add_argument("folder", type=Path, help="keeps the videos and the models")
    parser.add_argument("--recipe", default="latent")
    parser.add_argument("--minutes", type=int, default=60, help="of the longer video, for memory")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    if arguments.figure == "accuracy":
        accuracy(arguments.folder, arguments.recipe)
        return
    trained(arguments.folder, 0, arguments.recipe).save(arguments.folder / "model.npz")
    memory(arguments.folder, arguments.minutes)


if __name__ == "__main__":
    main()
