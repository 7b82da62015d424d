"""Videos in which textured squares swing, hop and glide at known times and places."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
from making_videos import texture, write_video

RATE, SIDE = 25, 24
MOTIONS = {
    "swing": lambda time: (10 * np.sin(8 * time), 0),
    "hop": lambda time: (0, 10 * np.sin(8 * time)),
    "glide": lambda time: (25 * time, 0),
}
SETTINGS = {"anchors.count": 256, "split.test_share": 0}


class Act(NamedTuple):
    """A square whose centre starts at (x, y). It is there only from `start` to `end`."""

    label: str
    start: float
    end: float
    x: float
    y: float

    def box(self, time):
        across, down = MOTIONS[self.label](time - self.start)
        return round(self.x + across) - SIDE // 2, round(self.y + down) - SIDE // 2, SIDE, SIDE

    @property
    def region(self):
        boxes = np.array([self.box(time) for time in np.linspace(self.start, self.end, 50)])
        return (*boxes.min(axis=0)[:2].tolist(), *(np.ptp(boxes, axis=0)[:2] + SIDE).tolist())


def write_scene(path, acts, seconds, size=(112, 80), seed=0, **encoding):
    """Also writes the manifest of the acts, beside the video."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    wall = texture(*size[::-1], seed) // 2
    frames = [wall] * round(seconds * RATE)
    for number, act in enumerate(acts):
        square = texture(SIDE, SIDE, 1000 + seed + number) // 2 + 128
        for tick in range(round(act.start * RATE), round(act.end * RATE)):
            x, y, _, _ = act.box(tick / RATE)
            frames[tick] = frames[tick].copy()
            frames[tick][y : y + SIDE, x : x + SIDE] = square
    write_video(path, frames, **(encoding or {"options": {"preset": "ultrafast", "g": "50"}}))
    with path.with_suffix(".csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "label", "start", "end", "x", "y", "width", "height"])
        writer.writerows([path.name, act.label, act.start, act.end, *act.region] for act in acts)
    return str(path)


def write_clips(folder, count=4):
    """(path, label) of `count` clips of each motion."""
    clips = []
    for kind, label in enumerate(MOTIONS):
        for n in range(count):
            act = Act(label, 0, 1.6 + 0.2 * (n % 4), 24 + 3 * n, 30 + 4 * n)
            path = folder / label / f"{n}.mp4"
            clips.append((write_scene(path, [act], act.end, seed=10 * kind + n), label))
    return clips


def write_virat_events(path, acts):
    """The motions are VIRAT's types 1 to 3."""
    lines = []
    for number, act in enumerate(acts):
        first, last = round(act.start * RATE), round(act.end * RATE) - 1
        head = number, list(MOTIONS).index(act.label) + 1, last + 1 - first, first, last
        rows = ((*head, frame, *act.box(frame / RATE)) for frame in range(first, last + 1))
        lines += [" ".join(map(str, row)) + "\r\n" for row in rows]
    path.write_text("".join(lines))
