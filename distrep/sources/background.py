"""Choosing background items in an annotated video.

A classifier that has seen only empty background takes any passer-by for an event. So half of the
background follows objects that move, and half stays at random places, where it meets leaves,
shadows and whatever nobody annotated. Each piece lasts as long as one of the video's events, so
that length tells nothing, and touches neither an event nor another piece.
"""

from collections.abc import Callable, Sequence
from functools import partial
from random import Random

import numpy as np

from distrep.sources.items import Region, Track
from distrep.sources.tracks import as_table, meet
from distrep.sources.video import VideoInfo

_ATTEMPTS = 20  # For each piece wanted.
_USUAL_SECONDS = 3.0
_USUAL_SHARE = 1 / 6  # Of the frame's height.
_LONGEST_SECONDS = 10.0  # A longer piece would seldom stay clear of the events.


def background_tracks(
    video: VideoInfo,
    *,
    objects: Sequence[Track],
    like: Sequence[Track],
    avoid: Sequence[Track],
    count: int,
    seed: str,
) -> list[Track]:
    """Up to `count` pieces of the `objects`' tracks, and `count` still boxes `like` the events."""
    random = Random(seed)
    side = _USUAL_SHARE * video.height
    models = [(event[-1][0] - event[0][0], event[len(event) // 2][1]) for event in like]
    models = models or [(_USUAL_SECONDS, Region(0, 0, side, side))]
    movers = [track for track in objects if _moves(track)]
    draws: list[Callable[[float, Region], Track]] = [partial(_still_box, random, video)]
    if movers:
        draws.insert(0, lambda seconds, _: _moving_piece(random, video, movers, seconds))

    chosen: list[Track] = []
    for draw in draws:
        enough = len(chosen) + count
        for _ in range(_ATTEMPTS * count):
            seconds, box = random.choice(models)
            piece = draw(min(seconds, _LONGEST_SECONDS, video.duration), box)
            if piece and not any(meet(piece, other) for other in (*avoid, *chosen)):
                chosen.append(piece)
                if len(chosen) == enough:
                    break
    return chosen


def _moving_piece(random: Random, video: VideoInfo, movers: list[Track], seconds: float) -> Track:
    track = random.choice(movers)
    start = random.uniform(track[0][0], max(track[-1][0] - seconds, track[0][0]))
    end = min(start + seconds, video.duration)
    piece = tuple(entry for entry in track if start <= entry[0] <= end)
    return piece if _moves(piece) else ()


def _still_box(random: Random, video: VideoInfo, seconds: float, box: Region) -> Track:
    start = random.uniform(0, video.duration - seconds)
    x = round(random.uniform(0, max(video.width - box.width, 0)))
    y = round(random.uniform(0, max(video.height - box.height, 0)))
    return tuple((time, box._replace(x=x, y=y)) for time in (start, start + seconds))


def _moves(track: Track) -> bool:
    """Whether a box travels further than an annotator's jitter: a quarter of its shorter side."""
    if len(track) < 2:
        return False
    _, x, y, width, height = as_table(track)
    travel = max(np.ptp(x + width / 2), np.ptp(y + height / 2))
    return bool(travel > np.minimum(width, height).mean() / 4)
