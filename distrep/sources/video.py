"""Decoding a video by timestamp, upright, in memory that does not grow with its length.

Time is in seconds as a player shows it. A video is sampled at a fixed rate: tick k is the frame on
screen at k / rate seconds, whatever the file's own rate, steady or not. A tick's picture therefore
depends on nothing but the file, and any span gives the same frames as decoding from the start.
"""

import math
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import NamedTuple, Self

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from distrep.errors import UnreadableError
from distrep.sources.container import (
    decoding_errors,
    end_time,
    ended_early,
    frame_rate,
    open_container,
    try_seek,
)
from distrep.sources.files import open_file

_ROUNDING = 0.0015  # A frame counts from this much earlier: Matroska rounds to milliseconds.
_SEEK_GAP = 10.0  # Seconds. Over a shorter gap, a seek would often land behind where it began.
_OVERRUN = 0.5  # Seconds by which an end, read off a player's display, may pass the video's.
# These stamp only some frames, and after a seek FFmpeg guesses the others wrongly.
_SPARSELY_STAMPED = ("m4v", "mpeg", "mpegvideo")


class VideoInfo(NamedTuple):
    """A video's length, upright size and mean frame rate, and the time of its first frame.

    One that is not `seekable` is decoded from its start, whichever part of it is wanted.
    """

    duration: float
    width: int
    height: int
    rate: float
    first_time: float
    seekable: bool = True

    def time_of(self, frame: float) -> float:
        """When a frame, counted from 0, comes on screen, if the rate is steady."""
        return self.first_time + frame / self.rate

    def span(self, start: float | None, end: float | None) -> tuple[float, float]:
        """Fill in a span's open ends. Raises `UnreadableError` if it is not within the video."""
        start = 0.0 if start is None else start
        end = self.duration if end is None else end
        if start < 0 or start >= self.duration or end > self.duration + _OVERRUN:
            raise UnreadableError(
                f"the span from {start:g} to {end:g} s is outside the video, "
                f"which lasts {self.duration:.2f} s"
            )
        if not start < end:
            raise UnreadableError(f"the span from {start:g} to {end:g} s is empty")
        return start, min(end, self.duration)


class _Timed(NamedTuple):
    time: float
    frame: av.VideoFrame


def probe(url: str) -> VideoInfo:
    """Read a video's header and first frame. Raises `UnreadableError` as `Video` does."""
    with Video(url) as video:
        return video.info


def ticks(rate: float, start: float, end: float) -> range:
    """The whole numbers k with start <= k / rate < end, forgiving the rounding of floats."""
    return range(math.ceil(start * rate - 1e-6), math.ceil(end * rate - 1e-6))


class Video:
    """An open video. Reading it in order of time decodes each frame once, and skips long gaps.

    Any method raises `UnreadableError` if the file is missing, truncated, damaged or not a video.

    Attributes
    ----------
    info : VideoInfo
    """

    _shown: _Timed
    _coming: _Timed | None

    def __init__(self, url: str) -> None:
        with ExitStack() as cleanup, decoding_errors():
            self._file = cleanup.enter_context(open_file(url))
            self._container, self._stream = open_container(self._file)
            cleanup.callback(lambda: self._container.close())
            self._origin = (self._container.start_time or 0) / av.time_base
            self._rate = frame_rate(self._stream)
            self._duration = end_time(self._container, self._stream) - self._origin
            # AVI stamps packets, not pictures: reordered ones can only be counted from the start.
            name, codec = self._container.format.name, self._stream.codec_context
            self._counted = name == "avi" and codec.has_b_frames
            self._seeks_exactly = not self._counted and name not in _SPARSELY_STAMPED
            self._longest_frame = 1 / self._rate
            self._rewind()

            time, first = self._shown
            self._stored_size = first.width, first.height
            self._transposed, self._steps = _orientation(first)
            width, height = self._stored_size[:: -1 if self._transposed else 1]
            self.info = VideoInfo(
                self._duration, width, height, self._rate, max(time, 0.0), self._seeks_exactly
            )
            self._converter = VideoReformatter()
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # The generator refers back to this video. Left open, it would keep the decoder's buffers
        # until a full garbage collection, which is rare.
        self._decoded.close()
        self._cleanup.close()

    def frames(
        self,
        rate: float,
        start: float | None = None,
        end: float | None = None,
        *,
        colour: bool = False,
    ) -> Iterator[np.ndarray]:
        """The pictures at `ticks(rate, start, end)`, as `frame_at` gives them."""
        start, end = self.info.span(start, end)
        for tick in ticks(rate, start, end):
            yield self.frame_at(tick / rate, colour=colour)
        if end == self.info.duration:  # Damage may hide after the last tick.
            with decoding_errors():
                self._advance(math.inf)

    def frame_at(self, time: float, *, colour: bool = False) -> np.ndarray:
        """The upright picture on screen at `time`; before the first frame, that frame.

        It is a contiguous `uint8` array over the full range of 0 to 255, of shape (height, width),
        or (height, width, 3) in RGB with `colour`.
        """
        time = max(time, self.info.first_time) + _ROUNDING
        with decoding_errors():
            far_ahead = self._coming is not None and time > self._coming.time + _SEEK_GAP
            if (far_ahead and self._seeks_exactly) or time < self._shown.time:
                self._seek(time)
            self._advance(time)
            picture = self._converter.reformat(
                self._shown.frame, *self._stored_size, "rgb24" if colour else "gray", threads=1
            ).to_ndarray()
        if self._transposed:
            picture = picture.swapaxes(0, 1)
        return np.ascontiguousarray(picture[:: self._steps[0], :: self._steps[1]])

    def _advance(self, time: float) -> None:
        while self._coming is not None and self._coming.time <= time:
            self._shown, self._coming = self._coming, next(self._decoded, None)
        if self._coming is None:
            end = self._shown.time + self._longest_frame
            if end < self._duration - _OVERRUN:
                raise ended_early(end, self._duration)

    def _seek(self, time: float) -> None:
        """Show a frame at or before `time`. Seeks overshoot in some containers, so back off."""
        lead = 0.0
        while self._seeks_exactly and lead < time:
            if not try_seek(self._container, self._stream, self._origin + time - lead):
                break
            if self._start() and self._shown.time <= time:
                return
            lead = max(4 * lead, 1.0)
        self._rewind()

    def _rewind(self) -> None:
        # Not every container can seek to its very first frame.
        self._container.close()
        self._container, self._stream = open_container(self._file)
        if not self._start():
            raise UnreadableError("the video has no frame that can be decoded")

    def _start(self) -> bool:
        self._decoded = self._decode()
        first = next(self._decoded, None)
        if first is not None:
            self._shown, self._coming = first, next(self._decoded, None)
        return first is not None

    def _decode(self) -> Generator[_Timed]:
        """The frames from the next keyframe on, in the order shown."""
        tick = float(self._stream.time_base or 0)
        stamps: deque[int | None] = deque(maxlen=64)
        keyframe_time, time = None, -1 / self._rate
        for packet in self._container.demux(self._stream):
            if keyframe_time is None:
                if not packet.is_keyframe:
                    continue
                stamp = None if self._counted else packet.pts
                keyframe_time = -math.inf if stamp is None else stamp * tick - self._origin
            if packet.is_corrupt:
                raise _damaged(time)
            stamps.append(packet.dts)
            self._longest_frame = max(self._longest_frame, (packet.duration or 0) * tick)
            for frame in packet.decode():
                stamp = stamps.popleft() if self._counted and stamps else frame.pts
                time = time + 1 / self._rate if stamp is None else stamp * tick - self._origin
                if time < keyframe_time:  # It refers to a frame that the seek passed over.
                    continue
                if frame.is_corrupt:
                    raise _damaged(time)
                yield _Timed(time, frame)


def _damaged(time: float) -> UnreadableError:
    return UnreadableError(f"the video is truncated or damaged near {max(time, 0):.2f} s")


def _orientation(frame: av.VideoFrame) -> tuple[bool, tuple[int, int]]:
    """Whether to transpose a picture, and then the steps (1 or -1) along its rows and columns."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, (1, 1)
    # A stored point (x, y) is shown at (a x + c y, b x + d y). `frame.rotation` omits reflection.
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    transposed = abs(b) > abs(a)
    down, across = (b, c) if transposed else (d, a)
    return transposed, (-1 if down < 0 else 1, -1 if across < 0 else 1)
